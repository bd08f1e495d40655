"""A user's pydantic object whose fields are checkpointed: a selector, an arena's parts."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, Field, ValidationError

from orchestrator.core import import_hook, values
from orchestrator.core.code import Function, live
from orchestrator.core.definitions.definition import AS_DATA, Definition
from orchestrator.core.errors import CodeError, Problem, StepError, describe
from orchestrator.core.file_forms import written_as


class Instance(Definition):
    """The object as a team holds it: its class, and the fields that it starts with."""

    base: ClassVar[type[BaseModel]]
    default: ClassVar[type[BaseModel] | None] = None
    """The class to use if none is given. It is not stored, so no run names a module of ours."""

    cls: Function | None = None
    fields: Annotated[dict[str, Any], AS_DATA] = Field(default_factory=dict)

    @classmethod
    @written_as("instance", lambda: [Instance, Function])
    def of(cls, value: Any) -> Self:
        """From an object, its class, the name of either, or a file's `{cls, fields}`."""
        if isinstance(value, cls):
            return value
        if isinstance(value, Mapping):
            return cls(**value)
        try:
            value = import_hook.import_object(value) if isinstance(value, str) else value
        except CodeError as error:
            raise ValueError(str(error)) from error
        kind = value if isinstance(value, type) else type(value)
        if not issubclass(kind, cls.base):
            raise ValueError(f"expected a subclass of {cls.base.__name__}, or an object of one.")
        fields = {} if value is kind else values.fields_as_data(value)
        return cls(cls=None if kind is cls.default else kind, fields=fields)

    def make(self, resolve: Callable[[Any], Any], saved: dict[str, Any] | None = None) -> Any:
        """A fresh object, as it was last checkpointed."""
        kind = resolve(self.cls) if self.cls else self.default
        assert kind is not None
        return values.model_from(kind, self.fields if saved is None else saved)

    def _problems(self) -> Iterator[Problem]:
        kind = live(self.cls) if self.cls else self.default
        if (kind or not self.cls) and not (isinstance(kind, type) and issubclass(kind, self.base)):
            yield Problem(f"expected a subclass of {self.base.__name__}.", ("cls",))
        elif kind:
            try:
                self.make(live)
            except (ValidationError, TypeError) as error:
                yield Problem(f"it can't be made from its stored fields: {describe(error)}")


def fields_of(instance: BaseModel) -> dict[str, Any]:
    try:
        return dict(values.fields_as_data(instance))
    except ValueError as error:
        message = f"the fields of {type(instance).__name__} can't be stored: {error}."
        raise StepError(message, code="INVALID_STATE", retry=False) from error
