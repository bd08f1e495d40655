from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.log import Log


def twice_if_odd(number):
    return (number, number) if number % 2 else ()


def appended(so_far, number):
    return (*so_far, number)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 5)), max_size=20))
def test_logs_that_share_their_memory_each_read_as_a_plain_list(moves):
    longest = Log()
    for keep, more in moves:
        short = longest.first(keep)
        log = short.followed_by(list(range(len(short), len(short) + more)))
        longest = max(longest, log, key=len)

        for each in (log, short):
            plain = list(range(len(each)))
            odd = [n for n in plain if n % 2 for _ in range(2)]
            assert (list(each), each[-2:], list(reversed(each))) == (plain, plain[-2:], plain[::-1])
            assert each.gather(twice_if_odd) == list(each.narrowed(twice_if_odd)) == odd
            assert each.fold(appended, ()) == tuple(plain)
