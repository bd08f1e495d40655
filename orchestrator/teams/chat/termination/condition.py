"""What a termination condition is, how conditions combine, and how one is read from a file.

A condition sees one message and some running totals, never the transcript. What it must recall goes
into a `ConditionState`, which the flow stores.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import BaseModel, Field, PlainValidator

from orchestrator.core import jsontext
from orchestrator.core.code import name_of
from orchestrator.core.definitions.definition import AS_LIST, FROZEN, Definition, from_tagged
from orchestrator.core.errors import Problem
from orchestrator.core.file_forms import Tagged, written_as
from orchestrator.core.memo import once_per_object
from orchestrator.core.messages import USER, Message

ConditionState = dict[str, dict[str, Any]]
"""What each condition keeps from one message to the next, by the condition's key."""
COUNTS = ("max_messages", "max_rounds")
"""The tags of the conditions that limit a count. Each has a field of the same name."""


class Stop(BaseModel, frozen=True):
    code: str
    reason: str

    def __str__(self) -> str:
        return self.reason


@dataclass(frozen=True)
class Moment:
    """A conversation just after a message, or after time has passed with none."""

    message: Message | None = None
    is_task: bool = False
    count: int = 0
    rounds: int = 0
    tokens: int = 0
    seconds: float = 0
    voters: Sequence[str] = ()

    @property
    def reply(self) -> Message | None:
        """The message, unless it is the task or came before it."""
        return None if self.is_task else self.message


class Condition(Definition):
    def __or__(self, other: "Condition") -> "Condition":
        return AnyOf([self, other])

    def __and__(self, other: "Condition") -> "Condition":
        return AllOf([self, other])

    def check(
        self, messages: Sequence[Message], agents: Sequence[Any] | None = None
    ) -> Stop | None:
        """Why a chat with this transcript would have stopped, if it would.

        A first message from `user` is the task. `agents` default to all who speak.
        """
        given = (m if isinstance(m, Message) else Message(**m) for m in messages)
        said = [message for message in given if not message.is_call]
        speakers = dict.fromkeys(message.source for message in said if message.source != USER)
        moment = Moment(voters=list(map(str, speakers if agents is None else agents)))
        began = next((message.time for message in said if message.time), None)
        memory = ConditionState()
        for count, message in enumerate(said, 1):
            moment = replace(
                moment,
                message=message,
                is_task=count == 1 and message.source == USER,
                count=count,
                rounds=moment.rounds + (message.source != USER),
                tokens=moment.tokens + message.tokens,
                seconds=(message.time - began).total_seconds() if message.time and began else 0,
            )
            fired = self.test_all(moment, memory)
            for key, leaf in self.leaves().items():
                fired |= {key: stop} if (stop := leaf.test_alone(said[:count])) else {}
            if stop := self.verdict(fired, memory):
                return stop
        return None

    @property
    @once_per_object
    def key(self) -> str:
        """A digest of the condition, which stays the same whatever is amended around it."""

        def gist(value: Any) -> Any:
            if isinstance(value, tuple):
                return [gist(item) for item in value]
            if isinstance(value, Condition):
                return value.key
            if callable(value):
                return getattr(value, "name", f"{name_of(value)} {id(value)}")
            return value

        fields = type(self).model_fields
        given = {name: gist(value) for name, value in self if value != fields[name].default}
        return jsontext.digest([self.tag, given])[:12]

    def leaves(self) -> dict[str, "Condition"]:
        return {self.key: self}

    def is_bounded(self) -> bool:
        """Whether it is sure to fire after some number of turns."""
        return self.tag in COUNTS

    def test(self, moment: Moment, memory: ConditionState) -> Stop | None:
        """Return the reason to stop, if this one condition fires now."""
        return None

    def test_alone(self, messages: Sequence[Message]) -> Stop | None:
        """Do the same outside a run, for a condition that needs a step inside one."""
        return None

    def test_all(self, moment: Moment, memory: ConditionState) -> dict[str, Stop]:
        tested = ((key, leaf.test(moment, memory)) for key, leaf in self.leaves().items())
        return {key: stop for key, stop in tested if stop}

    def verdict(self, fired: Mapping[str, Stop], memory: ConditionState) -> Stop | None:
        """Return the reason to stop, if there is one, given the leaves that fire now."""
        return fired.get(self.key) if fired else None


CONDITIONS: dict[str, Callable[..., Condition]] = {}
"""The conditions and presets by their names in files. This package's `__init__` lists them."""


@written_as("termination", lambda: [list[ConditionLike], Tagged(CONDITIONS)])
def as_condition(value: Any) -> Condition:
    """Read a condition, a preset, a function, a file's form of one, or a list (any of them)."""
    if isinstance(value, Condition):
        if type(value) not in CONDITIONS.values():
            raise ValueError("conditions can't be subclassed. Use FunctionTermination.")
        return value
    if callable(value) and value in CONDITIONS.values():  # a preset without its brackets
        return value()  # type: ignore[no-any-return]
    if callable(value):
        return CONDITIONS["function"](value)
    tagged = {"any": value} if isinstance(value, list | tuple) else value
    return from_tagged("condition", tagged, CONDITIONS)


ConditionLike = Annotated[Condition, PlainValidator(as_condition)]


class Combination(Condition):
    positional = ("conditions",)

    conditions: Annotated[Sequence[ConditionLike], AS_LIST, FROZEN] = Field(kw_only=False)

    def leaves(self) -> dict[str, Condition]:
        return {key: leaf for each in self.conditions for key, leaf in each.leaves().items()}


class AnyOf(Combination):
    tag = "any"

    def is_bounded(self) -> bool:
        return any(each.is_bounded() for each in self.conditions)

    def verdict(self, fired: Mapping[str, Stop], memory: ConditionState) -> Stop | None:
        # Each is asked, since one that doesn't decide may still have something to recall.
        return next(filter(None, [each.verdict(fired, memory) for each in self.conditions]), None)


class AllOf(Combination):
    tag = "all"

    latch: bool = True

    def is_bounded(self) -> bool:
        return all(each.is_bounded() for each in self.conditions)

    def verdict(self, fired: Mapping[str, Stop], memory: ConditionState) -> Stop | None:
        reasons = memory.setdefault(self.key, {}) if self.latch else {}
        for each in self.conditions:
            if stop := each.verdict(fired, memory):
                reasons.setdefault(each.key, stop.reason)
        if any(each.key not in reasons for each in self.conditions):
            return None
        return Stop(code="ALL_OF", reason="; ".join(reasons[each.key] for each in self.conditions))

    def _problems(self) -> Iterator[Problem]:
        if not self.conditions:
            yield Problem("this would hold at once. Give it some conditions.")


def any_of(*conditions: Condition) -> Condition:
    """Stops on any, with the first one's reason. The same as `a | b`."""
    return AnyOf(conditions)


def all_of(*conditions: Condition, latch: bool = True) -> Condition:
    """Stops once all have fired, as `a & b` does; without `latch`, when all fire at once."""
    return AllOf(conditions, latch=latch)
