"""What a user declares for a swarm. Its flow and steps are those of a chat."""

from orchestrator.teams.chat.base import BaseChat


class Swarm(BaseChat):
    """Starts with its first agent, follows handoffs, and ends at the first plain reply."""

    kind = "swarm"
