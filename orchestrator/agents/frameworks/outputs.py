"""The type of a pydantic-ai agent's output, by which `ctx.ask` stores and restores it."""

import functools
import inspect
import operator
from collections.abc import Iterator
from typing import Any

from pydantic_ai import DeferredToolRequests
from pydantic_ai.output import NativeOutput, PromptedOutput, TextOutput, ToolOutput

from orchestrator.core import values
from orchestrator.core.definitions.tool import hint_of
from orchestrator.core.errors import StepError, describe
from orchestrator.core.memo import once_per_object
from orchestrator.core.values import Annotation

_CURE = "Give the agent an output_type that JSON restores, or annotate its output function."


@once_per_object
def declared_by(agent: Any) -> Annotation:
    try:
        return Annotation(functools.reduce(operator.or_, _types_in(agent.output_type)))
    except Exception as error:
        message = f"the output of a pydantic-ai agent can't be stored ({describe(error)}). {_CURE}"
        raise StepError(message, code="INVALID_REPLY", retry=False) from error


def as_stored(output: Any, declared: Annotation) -> Any:
    """The output as JSON data, from which it comes back as it is."""
    try:
        if values.is_same(declared.read(data := declared.write(output)), output):
            return data
    except ValueError:
        pass
    message = f"an output of type {type(output).__name__} would not come back as it is. {_CURE}"
    raise StepError(message, code="INVALID_REPLY", retry=False)


def _types_in(spec: Any) -> Iterator[Any]:
    if isinstance(spec, list | tuple):
        yield from (kind for each in spec for kind in _types_in(each))
    elif isinstance(spec, ToolOutput):
        yield from _types_in(spec.output)
    elif isinstance(spec, NativeOutput | PromptedOutput):
        yield from _types_in(spec.outputs)
    elif isinstance(spec, TextOutput):
        yield from _types_in(spec.output_function)
    elif inspect.isroutine(spec):
        written = inspect.signature(spec).return_annotation
        yield Any if written is inspect.Signature.empty else hint_of(written, spec)
    elif spec is not DeferredToolRequests:
        yield spec
