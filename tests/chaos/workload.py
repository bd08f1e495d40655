"""Deterministic teams of every kind, whose tools note each time that they really start."""

import asyncio
import os
import signal
import threading
import time

from orchestrator import (
    Agent,
    Budget,
    Crew,
    Delegate,
    GroupChat,
    NestedChat,
    Review,
    Swarm,
    Task,
    Verdict,
    WaitTimeout,
    tool,
    workflow,
)
from orchestrator.arena import Arena
from orchestrator.core import jsontext
from tests.support.functions import Trace
from tests.support.provider import Say, call

WORK_SECONDS = 0.15
"""Long enough for faults to land inside calls."""
SLEEP_SECONDS = 1.5
"""Long enough for a step to be put aside."""
SIGNALS = ["first", "second", "third"]
"""Each workflow needs these, in this order, under the name `news`."""

if skew := float(os.environ.get("CHAOS_CLOCK_SKEW", 0)):
    _real_time = time.time
    time.time = lambda: _real_time() + skew


def _effect(kind, ctx):
    Trace.of(ctx).note(kind, key=ctx.key)
    time.sleep(WORK_SECONDS)


def look_up(what: str, ctx) -> str:
    _effect("tool", ctx)
    return f"found {what}"


@tool(once=True, approval=lambda cents: cents > 100)
def pay(cents: int, ctx) -> str:
    _effect("once", ctx)
    return "paid"


def think(messages, ctx):
    return ctx.call(look_up, jsontext.digest([message.content for message in messages])[:6])


def spend(messages, ctx):
    return f"{ctx.call(pay, 5)} and {ctx.call(pay, 500)}"


def refund_and_recall(messages, ctx):
    asked = [message.content for message in messages if message.role == "user"]
    ctx.call(pay, -int(asked[-1]))
    ctx.state["turns"] = ctx.state.get("turns", 0) + 1
    ctx.call(look_up, "the balance")
    return " ".join(asked)


def pass_on(messages):
    return Delegate("not mine", to="thinker")


def strict(result, ctx):
    reviewed = any(event.type == "review:completed" for event in ctx._site.step.log)
    return Verdict("approved" if reviewed else "needs_revision", "again")


def first(task, candidates):
    return 0


def sign(messages, ctx):
    return f"{think(messages, ctx)} by {ctx.agent}"


def model(request):
    """The scripted provider's answer."""
    if not request.results and request.last == "Compare":
        return Say(calls=[("look_up", {"what": what}) for what in ("this", "that", "the other")])
    if not request.results and "look_up" in request.tools:
        return call("look_up", what="facts")
    return call("transfer_to_payer") if "transfer_to_payer" in request.tools else "An answer"


thinker, payer = Agent("thinker", policy=think), Agent("payer", policy=spend)
scholar = Agent("scholar", model="openai:scripted", tools=[look_up])
side = NestedChat("side", agents=["thinker"], after="scholar", max_rounds=1)

chat = GroupChat("chat", agents=[thinker, scholar], nested=[side], max_rounds=4)
crew = Crew(
    "crew",
    agents=[thinker, payer, Agent("passer", policy=pass_on)],
    tasks=[
        Task("a", "Think", agent="passer", async_execution=True, review=Review(strategy=strict)),
        Task("b", "Pay", agent="payer", async_execution=True),
        Task("c", "Sum up", agent="thinker", dependencies=["a", "b"]),
    ],
    share_context=False,
)
board = Crew(
    "board", agents=[Agent(name, policy=sign) for name in "xyz"], process="consensus", vote=first
)
swarm = Swarm("swarm", agents=[scholar.replace(handoffs="payer"), payer])
arena = Arena("arena", [thinker, Agent("other", policy=think)], max_steps=4)


@workflow
def in_order(ctx, task: str, trace: str):
    steps = [ctx.call(look_up, task), ctx.receive("news"), ctx.call(pay, 500)]
    ctx.sleep(SLEEP_SECONDS)
    try:
        ctx.receive("unsent", timeout=SLEEP_SECONDS)
    except WaitTimeout:
        steps.append(ctx.call(pay, 5))
    return [*steps, ctx.receive("news"), ctx.receive("news", timeout="1d")]


@workflow
async def gathering(ctx, task: str, trace: str):
    async def branch(what):
        found = await ctx.call(look_up, what)
        await ctx.sleep(SLEEP_SECONDS)
        return await ctx.call(look_up, found)

    async def listen():
        heard = []
        while len(heard) < len(SIGNALS):
            news, nap = ctx.receive("news"), ctx.sleep(SLEEP_SECONDS * 2)
            await asyncio.wait([news, nap], return_when=asyncio.FIRST_COMPLETED)
            nap.cancel()
            if not news.cancel():
                heard.append(news.result())
        return heard

    return await asyncio.gather(
        *map(branch, ("a", "a", "b")),
        ctx.call(pay, 5),
        ctx.call(pay, 500),
        ctx.ask(scholar.replace(parallel_tools=True), "Compare"),
        listen(),
    )


def stumble(ctx) -> str:
    if ctx.attempt == 1:
        raise OSError("not until the operator resumes it")
    return "at last"


@workflow(max_retries=0)
def errand(ctx, task: str, trace: str):
    match task:
        case "pay":
            return spend([], ctx)
        case "stumble":
            return [ctx.call(pay, 5), ctx.call(stumble)]
        case "nest":
            return ctx.run(errand, "ask", inputs={"trace": trace}).output
    return ctx.ask(scholar, task)


@workflow
def mapping(ctx, task: str, trace: str):
    first = ctx.run(errand, "nest", inputs={"trace": trace})
    errands = [{"task": what, "trace": trace} for what in ("pay", "stumble", "ask")]
    return [first.output, *(result.output for result in ctx.map(errand, errands, concurrency=2))]


def list_orders():
    return ["bolts", "nuts"]


itemised = Crew(
    "itemised",
    agents=[Agent("lister", policy=list_orders), thinker, payer],
    tasks=[
        Task("find", "List the orders", agent="lister"),
        Task("vet", "Vet {item}", agent="thinker", for_each="find", review=Review(strategy=strict)),
        Task("pay", "Pay for {item}", agent="payer", for_each="vet"),
    ],
    share_context=False,
)

cashier = Swarm("cashier", agents=[Agent("cashier", policy=refund_and_recall)])
storytellers = GroupChat(
    "storytellers", agents=[Agent("ann"), Agent("bob")], model="openai:storyteller", max_rounds=2
)


@workflow(model="openai:storyteller")
async def stories(ctx, task: str):
    return await asyncio.gather(*(ctx.ask(Agent("ann"), f"{task} {n}") for n in range(3)))


WORKFLOWS = [in_order, gathering]
TREES = [mapping, itemised, errand]
TEAMS = [chat, crew, board, swarm, arena, *WORKFLOWS, *TREES]
BUDGET_STEP = 3
"""A batch starts with so many model calls, and gets so many more whenever it pauses for them."""


MAX_RUNNING, CAP_STEP = {"steady": 2, "capped": 6}, 10
"""The runs of `steady` never wait, so they are never over its limit. `capped` has a budget."""
TENANTS = {team.name: "steady" for team in (chat, board, arena)}
TENANTS |= {team.name: "capped" for team in (swarm, gathering, mapping)}


def submit(client, team, inputs):
    if team is not errand:
        return client.submit(team, "Go", inputs=inputs, tenant=TENANTS.get(team.name))
    each, budget = ["ask", "nest", "stumble"], Budget(model_calls=BUDGET_STEP)
    return client.submit(team, each=each, inputs=inputs, budget=budget)


def hang(messages, ctx):
    Trace.of(ctx).note("hanging")
    threading.Event().wait()


def toil():
    time.sleep(WORK_SECONDS * 15)
    return "done"


def crash(messages, ctx):
    time.sleep(WORK_SECONDS * 3)  # so that its neighbours are under way
    Trace.of(ctx).note("crashing")
    os._exit(9) if len(Trace.of(ctx).notes("crashing")) % 2 else signal.raise_signal(signal.SIGSEGV)
