"""Functions for the scheduler's fuzzer. They use only the public `ctx`, as a user's would.

Each gets a `Take`, to which it reports its values, and whose `dawdle` is a plain sleep or nothing.
"""

from tests.engine.step.programs import branches, changes, failures, trees, waits  # noqa: F401
from tests.engine.step.programs.parts import DAY, PROGRAMS, Program

__all__ = ["DAY", "PROGRAMS", "Program"]
