"""The events of sleeps and signals. Waiting for a person has its own, in `requests.py`."""

from datetime import datetime
from typing import Any, Literal

from orchestrator.core import jsontext
from orchestrator.core.errors import UsageError
from orchestrator.core.events import Fact, StepFact


def read_signal_data(text: str) -> Any:
    """The data that a person typed for a signal. Broken JSON must not pass for text."""
    try:
        return jsontext.decode_typed(text)
    except ValueError as error:
        raise UsageError(
            f"the signal's data can't be read as JSON ({error}). Write JSON, such as "
            '{"paid": true}. Text needs its double quotes, as in "yes".'
        ) from None


class SignalReceived(Fact):
    """A signal has joined the run's inbox."""

    type = "signal:received"
    name: str
    data: Any = None
    id: str

    def describe(self) -> str:
        return self.name if self.data is None else f"{self.name}: {jsontext.as_text(self.data)}"


class WaitFact(StepFact):
    place: str
    signal: str | None = None
    """The name of the signal that is waited for, or None for a sleep."""


class WaitStarted(WaitFact):
    type = "wait:started"
    until: datetime | None = None

    def describe(self) -> str:
        what = "sleeps" if self.signal is None else f"waits for the signal {self.signal}"
        return f"{self.who} {what}" + (f" until {self.until:%F %T} UTC" if self.until else "")


class WaitEnded(WaitFact):
    type = "wait:ended"
    how: Literal["due", "received", "cancelled"]

    def describe(self) -> str:
        if self.how == "received":
            return f"{self.who} took the signal {self.signal}"
        if self.signal is None:
            return f"{self.who} {'woke' if self.how == 'due' else 'cancelled a sleep'}"
        how = "timed out waiting" if self.how == "due" else "stopped waiting"
        return f"{self.who} {how} for the signal {self.signal}"
