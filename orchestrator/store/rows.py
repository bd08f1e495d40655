"""The base of our tables, and the kinds of column and index that they share."""

from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, TypeVar, cast

from sqlalchemy import Double, Index, Result, text
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

T = TypeVar("T")
RowT = TypeVar("RowT", bound="Row")


class Row(SQLModel, registry=registry()):
    """The base of our tables. Its own registry keeps them out of the user's `SQLModel.metadata`."""

    @classmethod
    def of(cls: type[RowT], columns: Mapping[Any, Any]) -> RowT:
        """A plain record with the table's fields, at a fraction of the cost of an ORM object."""
        return cast(RowT, SimpleNamespace(**columns))

    @classmethod
    def read(cls: type[RowT], found: Result[*tuple[Any, ...]]) -> list[RowT]:
        names = list(found.keys())
        return [cls.of(dict(zip(names, row, strict=True))) for row in found.all()]

    @classmethod
    def first(cls: type[RowT], found: Result[*tuple[Any, ...]]) -> RowT | None:
        return next(iter(cls.read(found)), None)


def partial_index(name: str, condition: str, *columns: str) -> Index:
    """A partial index, so that finished work never slows the search for unfinished work."""
    clause = text(condition)
    return Index(f"orchestrator_{name}", *columns, postgresql_where=clause, sqlite_where=clause)


def double(**options: Any) -> Any:
    return Field(sa_type=Double, **options)


def tenant_name() -> Any:
    """Empty for no tenant, and not NULL, so that such rows have their turn in the same index."""
    return Field(sa_column_kwargs={"server_default": ""})


def run_key() -> Any:
    return Field(primary_key=True, foreign_key="orchestrator_runs.id", ondelete="CASCADE")


def in_parts(values: Sequence[T], size: int = 1000) -> Iterator[Sequence[T]]:
    """The values in slices, since databases limit a statement's parameters."""
    return (values[at : at + size] for at in range(0, len(values), size))
