"""Types of every kind, for tools' parameters and for outputs."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated, NotRequired, TypedDict

from pydantic import BaseModel, Field


class Line(BaseModel):
    item: str
    in_stock: int = Field(alias="inStock")


class Box(TypedDict):
    grams: Annotated[int, "Its weight"]
    inside: NotRequired[list["Box"]]


@dataclass
class Visit:
    day: Annotated[date, "When they come"]


MaybeLine = Line | None
Few = Annotated[list[int], Field(max_length=2)]


def by_label(ctx):
    return f"Serve {ctx.labels['shop']} {{only}}."
