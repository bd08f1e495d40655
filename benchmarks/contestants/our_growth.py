"""orchestrator's runs at different sizes, embedded, in the CPU time of this process."""

import statistics
import time
from collections.abc import Callable
from functools import partial

from benchmarks.contestants import our_teams, protocol, turns
from benchmarks.contestants.ours import Ours
from orchestrator import Agent, Crew, GroupChat, NestedChat, Result, Task
from orchestrator.core.settings import Settings

_LONG_REPLY = "".join(map(turns.reply, range(10)))


def work() -> str:
    return turns.reply(0)


def chat_in_a_crew(length: int) -> Crew:
    return Crew("crew", tasks=[Task("talk", "Talk", agent=our_teams.brief_chat(length))])


def chat_with_asides(count: int) -> GroupChat:
    aside = NestedChat("aside", agents=turns.AGENTS[:1], after=turns.AGENTS, max_rounds=1)
    return our_teams.brief_chat(count + 1).replace(nested=[aside])


def parallel_crew(size: int) -> Crew:
    agents = [Agent(name, policy=work) for name in turns.AGENTS]
    tasks = [
        Task(f"task{n}", f"Write part {n}", agent=turns.speaker(n), async_execution=True)
        for n in range(size)
    ]
    return Crew("crew", agents=agents, tasks=tasks)


SHAPES: dict[str, tuple[Callable[[int], Crew | GroupChat], Callable[[Result], int]]] = {
    "a nested chat's turns": (chat_in_a_crew, lambda result: result.nested[0].rounds),
    "a chat's nested chats": (chat_with_asides, lambda result: len(result.nested)),
    "a crew's parallel tasks": (parallel_crew, lambda result: len(result.tasks)),
}
"""How to make each team in a size, and how to find that size in its result."""


def main() -> None:
    ours = Ours(Settings.load().database_url)

    def cost_of_each(shape: str, size: int) -> list[float]:
        """The milliseconds for each turn, chat or task: of the run, and of reading its result."""
        make, size_of = SHAPES[shape]
        team, began = make(size), time.process_time()
        run_id = ours.client.run(team, "Go").run_id
        ended, reads = time.process_time(), []
        for _ in range(5):  # the median, since a full garbage collection may fall into any one
            before = time.process_time()
            result = ours.client.get(run_id).result()
            reads.append(time.process_time() - before)
        if size_of(result) != size:
            raise ValueError(f"expected {size} of {shape}, and got {size_of(result)}")
        return [(ended - began) / size * 1000, statistics.median(reads) / size * 1000]

    def side_by_side(chats: int, length: int, max_history: int | None) -> list[float]:
        """The CPU time at each turn of some chats of 10 KB messages."""
        moments = []

        def speak() -> str:
            moments.append(time.process_time())
            time.sleep(0.01)  # so that they take turns, as they do on a model
            return _LONG_REPLY

        agents = [Agent(name, policy=speak) for name in turns.AGENTS]
        chat = GroupChat("chat", agents=agents, max_rounds=length, max_history=max_history)
        protocol.on_a_thread_each(chats, partial(ours.client.run, chat, "Go"))
        return moments

    protocol.serve(ours.chats, cost_of_each=cost_of_each, side_by_side=side_by_side)


if __name__ == "__main__":
    main()
