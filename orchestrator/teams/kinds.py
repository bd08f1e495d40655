"""The one registry of the kinds of team. A new kind is a folder with a `kind.py`, listed here."""

from typing import Any

from orchestrator.core.kind import Kind
from orchestrator.teams.arena.kind import ARENA
from orchestrator.teams.batch.kind import BATCH
from orchestrator.teams.chat.kind import CHAT
from orchestrator.teams.crew.kind import CREW, CREW_ITEM
from orchestrator.teams.swarm.kind import SWARM
from orchestrator.teams.workflow.kind import WORKFLOW

_ALL: list[Kind[Any, Any]] = [CREW, CHAT, SWARM, ARENA, WORKFLOW, BATCH, CREW_ITEM]

KINDS: dict[str, Kind[Any, Any]] = {kind.definition.kind: kind for kind in _ALL}
"""Each kind, under the name that files and storage use."""
