"""What every stack's agent is told and given. Standard library only, since the peers import it."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from benchmarks.contestants import protocol, turns

MODEL, INSTRUCTIONS = "bench", "Look things up."
MOST_ROUNDS = 1000

AskAll = Callable[[int, str], list[str]]
"""Starts that many runs of a task at once, and returns their answers."""


def lookup(key: str) -> str:
    """Look a record up."""
    return turns.reply(int(key))


def serve(ask_all: AskAll) -> None:
    def play(runs: int, rounds: int, wait: float) -> list[int]:
        # The model takes its orders from the task, and its answer shows how many records it got.
        answers = ask_all(runs, f"{rounds} rounds of {wait:g} s")
        return [rounds for answer in answers if answer == turns.reply(rounds - 1)]

    def one_by_one(runs: int, rounds: int) -> tuple[float, float]:
        """The CPU seconds of the whole process, and the seconds that passed."""
        began = time.process_time()
        seconds = sum(protocol.timed(play)(1, rounds, 0) for _ in range(runs))
        return time.process_time() - began, seconds

    protocol.serve(play, one_by_one=one_by_one)


def serve_on(loop: asyncio.Runner, ask: Callable[[str], Awaitable[str]]) -> None:
    async def ask_all(runs: int, task: str) -> list[str]:
        return await asyncio.gather(*(ask(task) for _ in range(runs)))

    serve(lambda runs, task: loop.run(ask_all(runs, task)))
