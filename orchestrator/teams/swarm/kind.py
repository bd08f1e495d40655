"""The swarm as a kind of team. It has the flow, the steps and the report of a group chat."""

from dataclasses import replace

from orchestrator.teams.chat.kind import CHAT
from orchestrator.teams.swarm.definition import Swarm

SWARM = replace(CHAT, definition=Swarm, keeps_speaker=True)
