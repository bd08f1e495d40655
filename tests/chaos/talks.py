"""Conversations whose messages queue and interrupt through the faults."""

import itertools

from tests.chaos.workload import cashier

_POLICIES = {"patient": ["queue"], "hasty": ["queue", "interrupt", "queue"]}


class Talks:
    def __init__(self, client, inputs):
        self._client, self._inputs, self.runs = client, inputs, []
        self._policies = {name: itertools.cycle(each) for name, each in _POLICIES.items()}
        self._sent = {name: [] for name in _POLICIES}

    def go_on(self):
        for name, sent in [*self._sent.items()] * 2:
            sent.append(str(len(sent) + 1))
            options = {"conversation": name, "if_busy": next(self._policies[name])}
            self.runs.append(self._client.submit(cashier, sent[-1], inputs=self._inputs, **options))

    def check(self):
        """Each message is there once, and each reply was made knowing all before it."""
        interrupted = 0
        for name, sent in self._sent.items():
            conversation = self._client.conversation(name)
            assert [m.content for m in conversation.messages() if m.role == "user"] == sent
            results = [run.result() for run in conversation.runs()]
            assert results[-1].status == "completed"
            for count, result in enumerate(results, 1):
                if result.status == "cancelled" and "interrupt" in _POLICIES[name]:
                    interrupted += 1
                else:
                    assert result.output == " ".join(sent[:count]), f"{name}: {result}"
            if "interrupt" not in _POLICIES[name]:
                assert results[-1].state == {"turns": len(sent)}
        return {"messages in conversations": len(self.runs), "runs interrupted": interrupted}
