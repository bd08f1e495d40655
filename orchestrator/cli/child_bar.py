"""The progress of a run's children, as a bar or a plain line. Time is given to it."""

from collections.abc import Mapping

from orchestrator.core.definitions.model import Usage
from orchestrator.core.result import ENDED, Status

_WIDTH = 20
_SECONDS_BETWEEN_LINES = 10


class ChildBar:
    def __init__(self) -> None:
        self._counts: Mapping[Status, int] = {}
        self._total = self._ended = 0
        self._since, self._ended_before = 0.0, 0
        self._seconds_left: float | None = None
        self._told: tuple[float, Mapping[Status, int]] | None = None

    @property
    def is_open(self) -> bool:
        return self._ended < self._total

    def update(self, counts: Mapping[Status, int], now: float) -> None:
        total, ended = sum(counts.values()), sum(counts.get(status, 0) for status in ENDED)
        # The pace is that of what has ended while we watched, since the last new batch or retry.
        if total != self._total or ended < self._ended:
            self._since, self._ended_before = now, ended
        self._counts, self._total, self._ended = counts, total, ended
        seen = ended - self._ended_before
        self._seconds_left = (now - self._since) * (total - ended) / seen if seen else None

    def take_turn(self, now: float) -> bool:
        """Whether a log should get a line now. A lone child has its events' lines."""
        if not self.is_open or self._total < 2:
            return False
        if self._told and (
            now - self._told[0] < _SECONDS_BETWEEN_LINES or self._told[1] == self._counts
        ):
            return False
        self._told = now, self._counts
        return True

    def drawn(self, usage: Usage) -> str:
        filled = _WIDTH * self._ended // self._total
        return f"{'█' * filled}{'░' * (_WIDTH - filled)} {self.figures(usage)}"

    def figures(self, usage: Usage) -> str:
        counts, tokens = self._counts, usage.input_tokens + usage.output_tokens
        others: tuple[Status, ...] = ("cancelled", "waiting", "paused")
        parts = [
            f"{counts.get('completed', 0):,}/{self._total:,} done",
            f"{counts.get('failed', 0):,} failed",
            *(f"{counts[status]:,} {status}" for status in others if status in counts),
            f"{tokens:,} tokens" if usage.cost_usd is None else f"${usage.cost_usd:.4f}",
            *([] if self._seconds_left is None else [f"{_roughly(self._seconds_left)} left"]),
        ]
        return ", ".join(parts)


def _roughly(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
