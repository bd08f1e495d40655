"""Help for users' own tests. Nothing here needs a key, a network or a server."""

from orchestrator.testing.isolated import Crashed, IsolatedClient
from orchestrator.testing.replays.entry import Replayed, replay
from orchestrator.testing.scripted import ScriptedModel, call, error

__all__ = ["Crashed", "IsolatedClient", "Replayed", "ScriptedModel", "call", "error", "replay"]
