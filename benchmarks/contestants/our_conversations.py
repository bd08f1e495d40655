"""orchestrator's conversations: the time of one message, early and late in its conversation."""

import os
import time

from benchmarks.contestants import our_teams, protocol
from benchmarks.contestants.ours import Ours
from orchestrator.core.settings import Settings


def main() -> None:
    ours = Ours(Settings.load().database_url, os.environ.get(protocol.BROKER_VARIABLE))

    def say(conversation: str, times: int) -> float:
        """The milliseconds that the last of these messages took, with its reply."""
        for _ in range(times):
            started = time.perf_counter()
            ours.client.run(our_teams.desk, "Where is my order? " * 5, conversation=conversation)
        return (time.perf_counter() - started) * 1000

    protocol.serve(ours.chats, say=say)


if __name__ == "__main__":
    main()
