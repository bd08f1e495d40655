"""What the engine tells those who follow a run. Any of it may be lost, and none of it raises."""

from typing import NamedTuple

ReplyKey = tuple[int, str]
"""The step and the place of a model call."""


class LiveText(NamedTuple):
    """A reply as far as its model has written it."""

    step: int
    place: str
    epoch: int
    restarts: int
    """How often its text has been taken back under this epoch."""
    text: str

    @property
    def key(self) -> ReplyKey:
        return self.step, self.place

    @property
    def version(self) -> tuple[int, int]:
        return self.epoch, self.restarts


class News:
    """The way to a run's followers. This base class is for a process that can reach none.

    Text is filed under the run's nonce, since another database, or a later run, can have its id.
    """

    def ring(self, run_id: str, *, has_halted: bool) -> None:
        """Say that the run has changed."""

    def takes_text(self, run_id: str) -> bool:
        """Whether the run's models should stream their replies."""
        return False

    def write(self, run_id: str, nonce: str, live: LiveText) -> None:
        """Pass on a reply's text so far. This never waits, since all model calls share a loop."""

    def end(self, nonce: str, key: ReplyKey) -> None:
        """Drop a reply's text once its call has ended. Followers get the rest from the journal."""


def is_reply_at(place: str) -> bool:
    """A model call under a named place, such as `1.lost1` or `recall.1`, is the engine's own."""
    return place.replace(".", "").isdigit()
