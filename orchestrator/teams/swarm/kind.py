"""The swarm as a kind of team. It differs from a group chat only in its definition."""

from dataclasses import replace

from orchestrator.teams.chat.kind import CHAT
from orchestrator.teams.swarm.definition import Swarm

SWARM = replace(CHAT, definition=Swarm)
