"""Readers that stream runs through the faults, and the check of what each was left with."""

import itertools
import time

from orchestrator.core.background import BackgroundLoop
from tests.chaos.workload import stories, storytellers
from tests.support.live_text import Screen
from tests.support.provider import Say

SECONDS_A_WORD = 0.05
"""Long enough for faults to land inside replies."""

_loop, _numbers = BackgroundLoop("readers"), itertools.count()


def story(request):
    """No two are alike, so that text from two tries of one call can't pass for either."""
    if request.body["model"] != "storyteller":
        return None
    number = next(_numbers)
    text = " ".join(f"{number}.{word}" for word in range(60))
    return Say(text, pace=lambda sent: time.sleep(SECONDS_A_WORD))


class Readers:
    def __init__(self, client):
        self._client, self._reading, self.runs = client, [], []

    def start(self):
        """Submit two runs, each with a reader that stays and one that keeps dropping out."""
        runs = [self._client.submit(team, "Tell") for team in (storytellers, stories)]
        self.runs += runs
        for run in runs:
            for stay_for in (None, 25):
                screen = Screen()
                self._reading.append((run, screen, _loop.submit(_read(run, screen, stay_for))))

    def are_in_mid_reply(self):
        return all(screen.texts for _, screen, _ in self._reading[-4:])

    def check(self):
        for run, screen, reading in self._reading:
            reading.result(60)
            result = run.result()
            stored = [message.content for message in result.messages[1:]] or result.output
            seen = [(event.id, event.type, event.data.describe()[:20]) for event in screen.events]
            assert sorted(screen.texts) == sorted(stored), f"{run} is {result.status}: {seen}"
        lost = sum(len(screen.taken_back) for _, screen, _ in self._reading[::2])
        assert lost, "no fault hit a reply"
        return {"readers": len(self._reading), "replies taken back after a fault": lost}


async def _read(run, screen, stay_for):
    while True:
        seen = len(screen.events)
        async for event in (events := run.stream_async(after=screen.last_id)):
            screen.take(event)
            if len(screen.events) - seen == stay_for:
                await events.aclose()
                break
        else:
            return
