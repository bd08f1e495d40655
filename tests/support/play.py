"""Playing a flow by hand: no database, no steps, only events and decisions."""

from datetime import UTC, datetime

from orchestrator.core.commands import Ask, Cancel, Emit, Finish, RetryStep, StartStep
from orchestrator.core.events import Event, Failure, RunAmended, RunResumed, StepFailed, TimerFired
from orchestrator.core.log import Log
from orchestrator.core.requests import RequestAnswered
from orchestrator.teams import nested_flows, views
from orchestrator.teams.scopes import Scopes


class FlowPlay:
    def __init__(self, team, start, *, reloads=True):
        """With `reloads`, the state is stored and read back after every event."""
        self.team, self.log, self.started, self.open = team, [], [], {}
        self.asked, self.delivered, self.ending = [], [], None
        self.now, self.scopes, self._reloads = 1000.0, Scopes(), reloads
        self.tell(start)

    @property
    def step(self):
        [(_, start)] = self.open.values()
        return start

    def facts(self, *types):
        return [event.data for event in self.log if event.type in types]

    def report(self):
        return views.report(self.team, Log(self.log), [])

    def tell(self, fact, scope=0):
        for scoped in nested_flows.decide(
            self.team, self.scopes, self._append(fact, scope), self.now
        ):
            self._carry_out(scoped.scope, scoped.command)
        if self._reloads:
            self.scopes = Scopes.decode(self.scopes.encode())
        return self

    def end(self, who, make):
        """End the first open step of this task or agent, or the first of all."""
        number = next(
            n for n, (_, s) in self.open.items() if who in (None, s.work.task, s.work.agent)
        )
        scope, start = self.open.pop(number)
        return self.tell(make(start.work, number), scope)

    def fail(self, who=None, code="STEP_FAILED"):
        error = Failure(code=code, message="it broke")
        return self.end(
            who, lambda w, n: StepFailed(step=n, agent=w.agent, task=w.task, attempt=4, error=error)
        )

    def reply(self, decision, value=None):
        scope, ask = self.asked.pop()
        answer = {"task": ask.question.task, "decision": decision, "value": value}
        return self.tell(RequestAnswered(request="r", by="me", **answer), scope)

    def resume(self):
        self.ending = None
        return self.tell(RunResumed(after_failure=True))

    def amend(self, team=None, **changes):
        new = team or self.team.replace(**changes)
        problems = list(nested_flows.amendment_problems(self.team, new, self.scopes))
        if not problems:
            self.team = new
            self.tell(RunAmended(definition="new", previous="old"))
        return [problem.code for problem in problems]

    def wait(self, seconds):
        self.now += seconds
        while (timer := self.scopes.next_timer()) and timer[0] <= self.now:
            self.tell(TimerFired(seconds=self.scopes.open[timer[1]].timer), timer[1])
        return self

    def _carry_out(self, scope, command):
        match command:
            case Emit(emitted):
                self._append(emitted, scope)
            case StartStep(delivery=True):
                self.delivered.append(command.work)
            case StartStep():
                self.started.append((scope, command))
                self.open[len(self.started)] = self.started[-1]
            case RetryStep(number):
                self.open[number] = self.started[number - 1]
            case Ask():
                self.asked.append((scope, command))
            case Cancel():
                self.open = {n: step for n, step in self.open.items() if step[0] != scope}
                self.asked = [ask for ask in self.asked if ask[0] != scope]
            case Finish(error):
                self.ending = error.code if error else "completed"

    def _append(self, fact, scope):
        time = datetime.fromtimestamp(self.now, UTC)
        self.log.append(Event.of(fact, len(self.log) + 1, time, scope))
        return self.log[-1]
