"""Replies that stop midway until a test lets them go on, and a reader that keeps their text."""

import threading

from orchestrator import Agent, GroupChat, Model
from tests.support.provider import Say
from tests.support.waiting import until


class Halfway(Say):
    """A Chat Completions reply, of which only the words of `start` are sent until `go_on`."""

    def __init__(self, start, rest, **options):
        self._let_go, self._words = threading.Event(), len(start.split())
        self.go_on = self._let_go.set
        super().__init__(start + rest, pace=self._hold, **options)

    def _hold(self, sent):
        if sent == self._words:
            self._let_go.wait(120)


def model_at(provider):
    """A model that any worker can reach, whatever its environment."""
    return Model("openai:scripted", base_url=f"{provider.url}/v1")


def chat_on(provider, **options):
    return GroupChat("c", agents=[Agent("ann", **options)], model=model_at(provider), max_rounds=1)


class Screen:
    """What a front end shows: the text of each reply, by its step and place."""

    def __init__(self):
        self.replies, self.events, self.last_id, self.taken_back = {}, [], 0, []

    def take(self, event):
        self.events.append(event)
        if event.id:
            assert event.id == self.last_id + 1
            self.last_id = event.id
            return
        key = event.data.step, event.data.place
        if event.type == "message:delta":
            self.replies[key] = self.replies.get(key, "") + event.data.delta
        elif key in self.replies:
            self.taken_back.append(self.replies.pop(key))

    def read(self, events):
        for event in events:
            self.take(event)
        return self

    @property
    def texts(self):
        return list(self.replies.copy().values())

    def shows(self, *texts):
        until(lambda: sorted(self.texts) == sorted(texts), f"the screen to show {texts}")
