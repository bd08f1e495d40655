"""Where a run's steps go, and in what order."""

import re
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator

Priority = Literal["low", "medium", "high", "critical"]
PRIORITIES: tuple[Priority, ...] = get_args(Priority)[::-1]
"""The priorities in order of rank, which is what storage holds. Rank 0 goes first."""
DEFAULT_RANK = PRIORITIES.index("medium")
DEFAULT_QUEUE = "default"


def checked_queue(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name):
        raise ValueError(
            f"{name!r:.80} can't name a queue. Use 1 to 64 of A-Z, a-z, 0-9, _ . and -."
        )
    return name


Queue = Annotated[str, AfterValidator(checked_queue)]
