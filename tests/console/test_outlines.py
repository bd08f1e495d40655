"""How a type and a time are put to a person."""

import enum
from datetime import date
from typing import Any, Literal

import pytest
from pydantic import BaseModel

from orchestrator.console.renderer import duration
from orchestrator.core.values import Annotation
from orchestrator.queries.outlines import outline


class Way(enum.Enum):
    AIR = "air"
    SEA = "sea"


class Part(BaseModel):
    name: str
    inside: "Part | None" = None


@pytest.mark.parametrize(
    ("hint", "line"),
    [
        (Way, '"air" | "sea"'),
        (Literal[1] | None, "1 | null"),
        (list[date], "[string (date), …]"),
        (tuple[int, bool], "[integer, boolean]"),
        (dict[str, Any], "{string: any, …}"),
        (Part, '{"name": string, "inside"?: … | null}'),
    ],
)
def test_a_type_is_outlined_in_a_line(hint, line):
    assert outline(Annotation(hint).schema) == line


def test_a_sleep_of_three_days_that_has_just_begun_has_three_days_left():
    assert duration(3 * 86400 - 30) == "3 d"
