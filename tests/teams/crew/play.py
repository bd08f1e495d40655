"""Playing a crew's flow by hand."""

from orchestrator import Agent, Crew, Task
from orchestrator.core.events import RunStarted
from orchestrator.teams.crew import events
from tests.support.play import FlowPlay


def crew(*tasks, agents="ann bob cy", **options):
    members = [Agent(name) for name in agents.split()] if isinstance(agents, str) else agents
    return Crew("crew", model="openai:x", agents=members, tasks=tasks, **options)


def task(name="t", agent="ann", description="Do it", **options):
    return Task(name, description, agent=agent, **options)


class Play(FlowPlay):
    def __init__(self, team, seed="seed"):
        super().__init__(team, RunStarted(seed=seed))

    def tell(self, fact, scope=0):
        self.now += 1
        return super().tell(fact, scope)

    @property
    def steps(self):
        """The open steps, as `kind task agent`."""
        return [f"{s.work.type[5:]} {s.work.task} {s.work.agent}" for _, s in self.open.values()]

    @property
    def running(self):
        return [start.work.task for _, start in self.open.values()]

    def draft(self, who=None, output="draft"):
        return self.end(
            who, lambda w, _: events.TaskDrafted(task=w.task, agent=w.agent, output=output)
        )

    def delegate(self, to=None, reason="because", who=None):
        return self.end(
            who,
            lambda w, _: events.DelegationRequested(
                task=w.task, agent=w.agent, reason=reason, to=to
            ),
        )

    def review(self, decision, score=None):
        return self.end(
            None,
            lambda w, _: events.ReviewCompleted(
                task=w.task, reviewer=w.agent, decision=decision, score=score
            ),
        )

    def vote(self, *outputs):
        for output in outputs:

            def ballot(work, _, output=output):
                [draft] = [d for d in work.drafts if events.draft_at(self.log, d).output == output]
                return events.VoteCast(
                    task=work.task, agent=work.agent, round=work.round, draft=draft
                )

            self.end(None, ballot)
        return self
