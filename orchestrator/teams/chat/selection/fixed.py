"""The methods that go by the order of turns alone."""

import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import Field, model_validator

from orchestrator.core.definitions.definition import Count, unknown_names
from orchestrator.core.errors import Problem
from orchestrator.teams.chat.selection.selector import Choice, Method, SpeakerPool, round_robin


class RoundRobinSelector(Method):
    tag = "round_robin"

    def choose(self, pool: SpeakerPool) -> Choice:
        return round_robin(pool)


class RandomSelector(Method):
    tag = "random"
    positional = ("seed",)

    seed: int | None = Field(default=None, kw_only=False)
    """Default: the run's own."""

    def choose(self, pool: SpeakerPool) -> Choice:
        seed = pool.seed if self.seed is None else self.seed
        speaker = random.Random(f"{seed}/{pool.floor.turns}").choice(pool.names)
        return Choice(speaker, "at random", 1 / len(pool.agents))


class WeightedSelector(Method):
    """Turns in proportion to the weights, spread evenly. One that isn't named has 1."""

    tag = "weighted"
    positional = ("weights",)

    weights: Mapping[str, Count] = Field(default_factory=dict, kw_only=False)

    @model_validator(mode="before")
    @classmethod
    def _bare_weights(cls, fields: dict[str, Any]) -> Any:
        return fields if isinstance(fields.get("weights"), Mapping) else {"weights": fields}

    def eligible(self, pool: SpeakerPool) -> bool:
        return bool(self._shares(pool))

    def choose(self, pool: SpeakerPool) -> Choice:
        shares, credits = self._shares(pool), pool.floor.credits
        speaker = max(shares, key=lambda name: credits.get(name, 0) + shares[name])
        return Choice(speaker, f"its weight is {shares[speaker]} of {sum(shares.values())}")

    def charge(self, pool: SpeakerPool, speaker: str) -> None:
        # All earn their weight, and the speaker pays the total: nginx's smooth round robin.
        shares, credits = self._shares(pool), pool.floor.credits
        if speaker in shares:
            credits |= {name: credits.get(name, 0) + share for name, share in shares.items()}
            credits[speaker] -= sum(shares.values())

    def roster_problems(self, names: Sequence[str]) -> Iterator[Problem]:
        return unknown_names(("weights",), self.weights, names)

    def without(self, name: str) -> Method:
        return self.replace(weights={k: v for k, v in self.weights.items() if k != name})

    def _shares(self, pool: SpeakerPool) -> dict[str, int]:
        return {name: weight for name in pool.names if (weight := self.weights.get(name, 1))}
