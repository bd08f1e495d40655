from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.console.protocols.drafts import Draft

texts = st.text("ab ", max_size=4)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(held=texts, attempts=st.lists(st.lists(texts, max_size=3), max_size=3), stored=texts)
def test_a_client_ends_with_the_stored_text_whatever_came_before(held, attempts, stored):
    draft, changes = Draft(held), []
    for attempt in attempts:
        draft.restart()
        changes += map(draft.add, attempt)
    shown = held
    for withdraws, text in (*changes, draft.settle(stored)):
        shown = text if withdraws else shown + text

    assert shown.rstrip() == stored.rstrip()


def test_an_attempt_that_repeats_what_was_sent_takes_nothing_back():
    draft = Draft()
    sent = [draft.add("It has"), draft.add(" been")]
    draft.restart()
    sent += [draft.add("It"), draft.add(" has been sent"), draft.settle("It has been sent.")]

    assert [text for _, text in sent] == ["It has", " been", "", " sent", "."]
    assert not any(withdraws for withdraws, _ in sent)
