"""A *slot* runs steps one after another, and outlives any thread on which their code hangs.

Python can't stop a thread, so a slot is a generator, which any thread can carry on. It yields each
step's code, and is resumed once that has ended or needs a supervisor: to serve a wait, or to end
the claim without it. Most steps need none, and so take a single thread.
"""

import logging
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from orchestrator.core.alarms import Alarms
from orchestrator.core.background import in_thread, on_this_thread, running_future
from orchestrator.engine.step.claim import Claim

T = TypeVar("T")

logger = logging.getLogger(__name__)

_alarms = Alarms()


@dataclass
class StepCode:
    """A step's code, with the context variables of the place where this was made."""

    claim: Claim
    function: Callable[[], Any]
    body: Future[Any] = field(default_factory=running_future)
    """This gets what the function returns or raises."""
    variables: Context = field(default_factory=copy_context)

    def run(self) -> None:
        self.variables.run(on_this_thread, self.function, "orchestrator-step", self.body)


Slot = Generator[StepCode, None, T]


def start(slot: Slot[None]) -> None:
    """Carry a slot on, on a new thread."""
    Context().run(in_thread, partial(carry_on, slot), "orchestrator-slot")


def carry_on(slot: Slot[None]) -> None:
    """Run a slot and its steps' code on this thread, until it ends or moves to another.

    This never returns if that code hangs.
    """
    for code in slot:
        if not _run_unsupervised(code, slot):
            return


def see_through(slot: Slot[None]) -> None:
    """Run a slot to its end on a thread that must not be lost. Each step's code takes a second."""
    for code in slot:
        in_thread(code.run, "orchestrator-slot")


def within(variables: Context, part: Slot[T]) -> Slot[T]:
    """Run a part of a slot with these context variables, on whichever threads."""
    while True:
        try:
            code = variables.run(next, part)
        except StopIteration as end:
            result: T = end.value
            return result
        yield code


def _run_unsupervised(code: StepCode, slot: Slot[None]) -> bool:
    """Run the code. Returns False if the slot has moved meanwhile, to supervise it."""
    claim, deciding, is_settled = code.claim, threading.Lock(), False

    def move() -> None:
        nonlocal is_settled
        with deciding:
            if is_settled:
                return
            try:
                start(slot)
                is_settled = True
                return
            except RuntimeError as error:
                if not _is_exit_handler():  # the alarm tries again, at the step's timeout
                    logger.warning("no thread can supervise a step of %s: %s", claim.run_id, error)
                    return
            is_settled = True
        next(slot, None)  # which hands the step back

    claim.on_stir = move
    with _alarms.at(claim.ends_at, move):
        if claim.stirred.is_set():
            move()
        code.run()
    with deciding:
        has_stayed, is_settled = not is_settled, True
    claim.on_stir = None
    return has_stayed


def _is_exit_handler() -> bool:
    """Whether this is called from `atexit`, where Python 3.12 starts no thread."""
    main = threading.main_thread()
    return threading.current_thread() is main and not main.is_alive()
