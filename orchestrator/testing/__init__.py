"""Help for users' own tests. Nothing here needs a key, a network or a server."""

from orchestrator.testing.isolated import Crashed, IsolatedClient
from orchestrator.testing.scripted import ScriptedModel, call, error

__all__ = ["Crashed", "IsolatedClient", "ScriptedModel", "call", "error"]
