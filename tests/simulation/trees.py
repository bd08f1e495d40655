"""Generated trees of runs. Chance decides their course, but never their result.

A tree is nested data, of which each run gets one node. Workers must be able to import a child's
code, so its functions are at the top level, and find the script that they report to in `playing`.
"""

import asyncio
import contextlib
import random
import threading
from collections import Counter

from orchestrator import Agent, Crew, Review, RunError, Task, Verdict, tool, workflow
from orchestrator.core.definitions.model import Usage
from orchestrator.core.exchange import ModelReply, ToolCall, ToolResult
from orchestrator.engine.run import stored_team
from tests.simulation.workflows import NEVER, SOON

LEAVES = ["look", "think", "think", "pay", "pay with approval", "ask", "sleep", "flaky"]
FORKS = ["run", "gather", "map", "map", "lenient", "fallback", "race", "tool", "for_each", "crew"]
ROOTS = ["workflow", "workflow", "for_each", "each"]
LOSER = "loser"

playing = None


class TreeScript:
    def __init__(self, seed, root=None, nodes=None):
        self.random = random.Random(seed)
        self.calls, self.payments = Counter(), Counter()
        """These count by a call's arguments, since a child made twice would have new keys."""
        self.model_calls = 0
        self.on_tool = lambda ctx: None
        self.counting = threading.Lock()
        self.root = root or self.random.choice(ROOTS)
        self.nodes = nodes or self._nodes("n", self.random.choice([1, 1, 2]))
        self.functions = {
            name: function
            for team in (branch, spread, checkers)
            for name, function in stored_team.freeze(team).functions.items()
        }

    def _nodes(self, prefix, depth):
        return [self._node(f"{prefix}.{n}", depth) for n in range(self.random.randint(2, 3))]

    def _node(self, name, depth):
        if not depth or self.random.random() < 0.45:
            return node(self.random.choice(LEAVES), name)
        return node(self.random.choice(FORKS), name, *self._nodes(name, depth - 1)[:2])

    def model(self, request):
        asked = request.turns[0].text
        is_last = isinstance(request.turns[-1], ToolResult)
        with self.counting:
            self.calls[asked, is_last] += 1
            self.model_calls += 1
        looking = ToolCall(id="c", name="lookup", arguments=f'{{"what": "{asked.split()[-1]}"}}')
        reply = ModelReply(text=f"about {asked}") if is_last else ModelReply(tool_calls=(looking,))
        return reply, Usage(model_calls=1, input_tokens=5, output_tokens=1)


def node(kind, name, *below):
    return {"kind": kind, "name": name, "below": list(below)}


def lookup(what: str, ctx) -> str:
    with playing.counting:
        playing.calls[what] += 1
    playing.on_tool(ctx)
    return f"found {what}"


@tool(once=True, approval=lambda order: order.startswith("large"))
def pay(order, ctx):
    with playing.counting:
        playing.payments[order] += 1
    playing.on_tool(ctx)
    return "paid"


def fail_at_first(name, ctx):
    playing.on_tool(ctx)
    if ctx.attempt == 1:
        raise OSError("not yet")
    return name


def hand_over(item, ctx):
    return ctx.run(branch, inputs={"item": item}).output


scholar = Agent("scholar", tools=[lookup])


@workflow(model="openai:scripted", max_retries=0)
async def branch(ctx, item: dict):
    name, below = item["name"], [{"item": each} for each in item["below"]]
    doomed = {"item": node("doomed", f"{name}.doomed")}
    match item["kind"]:
        case "look":
            return await ctx.call(lookup, name)
        case "think":
            return await ctx.ask(scholar, name)
        case "pay":
            return await ctx.call(pay, name)
        case "pay with approval":
            return await ctx.call(pay, f"large {name}")
        case "ask":
            return await ctx.ask("user", f"Go on with {name}?", output_type=bool)
        case "sleep":
            return await ctx.sleep(NEVER if name.endswith(LOSER) else SOON)
        case "flaky":
            return [await ctx.call(pay, name), await ctx.call(fail_at_first, name)]
        case "doomed":
            raise OSError("never")
        case "run":
            return [(await ctx.run(branch, inputs=inputs)).output for inputs in below]
        case "gather":  # one's failure cancels the others, which go on after a resume
            return _outputs(await asyncio.gather(*(ctx.run(branch, inputs=i) for i in below)))
        case "map":
            return _outputs(await ctx.map(branch, below, concurrency=1 + int(name[-1]) % 2))
        case "lenient":
            sound = {"item": node("think", f"{name}.sound")}
            results = await ctx.map(branch, [doomed, sound], allow_failures=True)
            return [[result.status, result.output] for result in results]
        case "fallback":
            with contextlib.suppress(RunError):
                await ctx.run(branch, inputs=doomed)
            return _outputs(await ctx.map(branch, below))
        case "race":
            asleep = node("map", f"{name}.{LOSER}.0", node("sleep", f"{name}.{LOSER}"))
            loser = ctx.run(branch, inputs={"item": asleep})
            winner = await ctx.run(branch, inputs=below[0])
            loser.cancel()
            return winner.output
        case "tool":
            return [await ctx.call(hand_over, each) for each in item["below"]]
        case "for_each":
            return (await ctx.run(spread, inputs={"nodes": item["below"]})).output
        case "crew":
            return (await ctx.run(checkers, inputs={"name": name})).output


def _outputs(results):
    return [result.output for result in results]


def find(ctx):
    return [f"{ctx.inputs['name']}.{n}" for n in range(2)]


def check(ctx):
    verb = "revise" if ctx.feedback else "draft"
    return ctx.call(lookup, f"{verb} {ctx.inputs['item']}")


def strict(result):
    return Verdict("approved" if "revise" in result else "needs_revision", "once more")


spread = Crew(
    "spread",
    model="openai:scripted",
    tasks=[Task("each", "Do {item}", agent=branch, for_each="nodes", concurrency=2)],
)
checkers = Crew(
    "checkers",
    agents=[Agent("finder", policy=find), Agent("checker", policy=check)],
    tasks=[
        Task("find", "List them", agent="finder"),
        Task(
            "check",
            "Check {item}",
            agent="checker",
            for_each="find",
            review=Review(strategy=strict),
            human_input=True,
        ),
    ],
)
