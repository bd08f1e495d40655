"""Choosing by transition rules, then by who has waited longest."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Self

from pydantic import BeforeValidator, Field

from orchestrator.core.code import Function
from orchestrator.core.definitions.agent import Names, name_of_member
from orchestrator.core.definitions.definition import AS_LIST, FROZEN, Definition, unknown_names
from orchestrator.core.errors import Problem
from orchestrator.core.messages import USER, Message
from orchestrator.core.signatures import signature_problem
from orchestrator.core.text import mentions
from orchestrator.teams.chat.selection.selector import Choice, Method, SelectorHost, SpeakerPool


class Rule(Definition):
    """After one agent, these are the candidates."""

    positional = ("after", "to")

    after: Annotated[str, BeforeValidator(name_of_member)] = Field(kw_only=False)
    """Or "user", for the first turn."""
    to: Names = Field(kw_only=False)
    contains: Annotated[str, Field(min_length=1)] | None = None
    """It holds only if the last message has this text, in any case."""
    when: Function | None = None
    """It holds only if `(messages, state)` returns true."""
    weight: Annotated[float, Field(allow_inf_nan=False)] = 1.0

    def _problems(self) -> Iterator[Problem]:
        if not self.to:
            yield Problem("name who may follow.", ("to",))
        if problem := signature_problem(self.when, "messages", "state"):
            yield Problem(problem, ("when",))


class PrioritySelector(Method):
    tag = "priority"
    positional = ("order",)

    order: Names = Field(default=(), kw_only=False)
    """Breaks ties. Default, and after those named: the chat's own order."""
    rules: Annotated[Sequence[Rule], AS_LIST, FROZEN] = ()

    def choose(self, pool: SpeakerPool) -> Choice | None:
        rule = next(self._open_rules(pool), None)
        return None if rule and rule.when else self._longest_waiting(pool, rule)

    def consult(self, pool: SpeakerPool, host: SelectorHost) -> Choice:
        def holds(rule: Rule) -> bool:
            return not rule.when or bool(host.call(rule.when, list(host.messages), host.state))

        return self._longest_waiting(pool, next(filter(holds, self._open_rules(pool)), None))

    def cues_in(self, message: Message) -> list[str]:
        cues, text = (rule.contains for rule in self.rules if rule.contains), message.words
        return [cue for cue in cues if mentions(text, cue, ignore_case=True, whole_word=False)]

    def roster_problems(self, names: Sequence[str]) -> Iterator[Problem]:
        yield from unknown_names(("order",), self.order, names)
        for index, rule in enumerate(self.rules):
            yield from unknown_names(("rules", index, "after"), [rule.after], [*names, USER])
            yield from unknown_names(("rules", index, "to"), rule.to, names)

    def without(self, name: str) -> Self:
        rules = [
            rule.replace(to=others)
            for rule in self.rules
            if rule.after != name and (others := [other for other in rule.to if other != name])
        ]
        return self.replace(order=[other for other in self.order if other != name], rules=rules)

    def _open_rules(self, pool: SpeakerPool) -> Iterator[Rule]:
        """Heaviest first, those that hold unless a function says otherwise."""
        for rule in sorted(self.rules, key=lambda rule: -rule.weight):
            applies = rule.after == (pool.floor.last or USER) and set(rule.to) & set(pool.names)
            if applies and rule.contains in (None, *pool.floor.cues):
                yield rule

    def _longest_waiting(self, pool: SpeakerPool, rule: Rule | None) -> Choice:
        ranked = [name for name in (*self.order, *pool.names) if name in pool.names]
        candidates = [name for name in ranked if rule is None or name in rule.to]
        speaker = min(candidates, key=lambda name: pool.floor.spoke_at.get(name, 0))
        among = f" of those that the rule after {rule.after} names" if rule else ""
        return Choice(speaker, f"it has waited longest{among}")
