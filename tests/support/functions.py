"""Policies and tools that any process can import. They tell a test what ran through files."""

import functools
import json
import os
import threading
from pathlib import Path

from orchestrator import Delegate, Verdict, tool
from orchestrator.selection import Selector
from tests.support.waiting import until


class Trace:
    """A run's scratch folder, which its functions find in the input `trace`."""

    def __init__(self, folder):
        self.folder = Path(folder)

    @classmethod
    def of(cls, ctx):
        return cls(ctx.inputs["trace"])

    @property
    def inputs(self):
        return {"trace": str(self.folder)}

    def note(self, what, **details):
        with (self.folder / "notes").open("a") as notes:
            notes.write(json.dumps({"what": what, "pid": os.getpid(), **details}) + "\n")

    def notes(self, what=None):
        file = self.folder / "notes"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [note for note in map(json.loads, lines) if what in (None, note["what"])]

    @property
    def order(self):
        return [note["what"] for note in self.notes()]

    def reached(self, what, times=1):
        until(lambda: len(self.notes(what)) >= times, f"{what} to start")
        return self.notes(what)[times - 1]

    def hold(self, what):
        (self.folder / f"hold {what}").touch()

    def release(self, what):
        (self.folder / f"hold {what}").unlink()

    def break_(self, what):
        (self.folder / f"break {what}").touch()

    def mend(self, what):
        (self.folder / f"break {what}").unlink()

    def step(self, what, ctx):
        """Note that `what` started, wait while it is held, and raise if it is broken."""
        self.note(what, key=ctx.key, attempt=ctx.attempt)
        until(lambda: not (self.folder / f"hold {what}").exists(), f"{what} to be released", 170)
        if (self.folder / f"break {what}").exists():
            raise RuntimeError(f"{what} is broken")


def speak(messages, ctx):
    Trace.of(ctx).step(f"turn {len(messages)}", ctx)
    return f"{ctx.agent.name} {len(messages)}"


def work(messages, ctx):
    Trace.of(ctx).step(ctx.task.name, ctx)
    return f"{ctx.task.name} after {list(ctx.outputs)}"


def act(name: str, ctx) -> str:
    """Do something that must not be done twice."""
    Trace.of(ctx).step(name, ctx)
    return f"{name} done"


def act_twice(messages, ctx):
    first = ctx.call(act, "first")
    Trace.of(ctx).step("between", ctx)
    return f"{first}, {ctx.call(act, 'second')}"


def echo(messages):
    return messages[-1].content


def watch_for_cancel(messages, ctx):
    Trace.of(ctx).note("watching")
    until(lambda: ctx.cancelled, "ctx.cancelled")
    Trace.of(ctx).note("saw cancel")
    return "gave up"


def hang_at_first(messages, ctx):
    return watch_for_cancel(messages, ctx) if ctx.attempt == 1 else "in time"


def fail_at_first(ctx):
    if ctx.attempt == 1:
        raise RuntimeError("not this time")
    return "at last"


def count_visits(messages, ctx):
    ctx.state["visits"] = [*ctx.state.get("visits", []), ctx.agent.name]
    ctx.state.pop("scratch", None)
    return str(len(ctx.state["visits"]))


def kill_process(messages, ctx):
    Trace.of(ctx).note("killing")
    os._exit(9)


@tool(once=True)
def pay(cents: int, ctx) -> str:
    """Pay the supplier."""
    Trace.of(ctx).step("pay", ctx)
    return f"paid {cents}"


def pay_and_report(messages, ctx):
    return ctx.call(pay, 500)


def hand_on_or_write(task, agent, ctx):
    Trace.of(ctx).step(f"{agent.name} works", ctx)
    if successor := agent.metadata.get("next"):
        return Delegate(f"{agent.name} is busy", to=successor)
    return f"{ctx.draft or 'draft'}+{ctx.feedback}" if ctx.feedback else "draft"


def approve_third_draft(result, task, reviewer, ctx):
    number = result.count("+") + 1
    Trace.of(ctx).step(f"review {number}", ctx)
    return Verdict("approved" if number == 3 else "needs_revision", f"fix{number}", number / 4)


def note_callback(news, ctx):
    Trace.of(ctx).step(f"told {getattr(news, 'name', None) or news.type}", ctx)


class EveryOther(Selector):
    step: int = 1
    place: int = 0

    def select(self, messages, agents):
        self.place += self.step
        return agents[self.place % len(agents)]


@tool(once=True, approval=True)
def publish(ctx) -> str:
    Trace.of(ctx).step("publish", ctx)
    return "published"


def ask_to_publish(messages, ctx):
    return ctx.call(publish)


def note_news(news, ctx):
    Trace.of(ctx).note(news.status, event=news.event_id, labels=news.labels)


@functools.cache
def _party(size):
    return threading.Barrier(size)


_arriving = threading.Lock()


def meet(messages, ctx):
    """Returns once that many steps are at work in this process together."""
    with _arriving:
        party = _party(ctx.inputs["party"])
    return str(party.wait(120))
