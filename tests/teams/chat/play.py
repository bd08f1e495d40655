"""Playing a conversation's flow by hand."""

from orchestrator import Agent, GroupChat, Message
from orchestrator.core.events import RunStarted
from orchestrator.core.transcript import MessageReceived, StopRequested
from orchestrator.teams.chat import events
from tests.support.play import FlowPlay


def chat(termination=None, agents="a b c", kind=GroupChat, **options):
    members = [Agent(name) for name in agents.split()] if isinstance(agents, str) else agents
    return kind("chat", model="openai:x", agents=members, termination=termination, **options)


class Play(FlowPlay):
    def __init__(self, team, task="Go", *, reloads=True, **start):
        super().__init__(
            team, RunStarted(**{"task": task, "seed": "seed", **start}), reloads=reloads
        )

    @property
    def doing(self):
        """The open step, as `kind agent`; or the request."""
        steps = [f"{start.work.type[5:]} {start.work.agent}" for _, start in self.open.values()]
        return " ".join(steps + [f"ask {ask.question.agent}" for _, ask in self.asked]) or None

    @property
    def speakers(self):
        selected = (e.data for e in self.log if e.type == "speaker:selected" and not e.scope)
        return " ".join(fact.speaker for fact in selected)

    @property
    def stop_code(self):
        return self.report()["stop_code"]

    def say(self, *texts, **fields):
        for text in texts or ["hi"]:
            self.end(
                None, lambda w, _, t=text: MessageReceived(message=Message(w.agent, t, **fields))
            )
        return self

    def turns(self, count):
        return self.say(*["hi"] * count)

    def send(self, text, scope=0):
        return self.tell(MessageReceived(message=Message("user", text), sent=True), scope)

    def stop(self, *, at_once=False, scope=0):
        return self.tell(StopRequested(reason="enough", at_once=at_once), scope)

    def propose(self, speaker):
        return self.end(
            None, lambda *_: events.SpeakerProposed(speaker=speaker, reason="", confidence=1)
        )

    def check(self, reason=None):
        keys = self.team.functions_to_check()
        reasons = dict.fromkeys(keys, reason) if reason else {}
        return self.end(None, lambda *_: events.ConditionsChecked(reasons=reasons))

    def brief(self):
        def briefed(work, _):
            name = next(iter(work.cued), None) if hasattr(work, "cued") else work.agent
            return events.NestedBriefed(name=name, prompt="Look into it")

        return self.end(None, briefed)

    def summarise(self, summary="In short"):
        return self.end(None, lambda *_: events.ChatSummarised(summary=summary))
