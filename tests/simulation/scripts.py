"""Generated teams whose agents are deterministic, and which note every call that they make."""

import random
import threading
from collections import Counter
from functools import partial

from orchestrator import (
    Agent,
    Crew,
    Delegate,
    GroupChat,
    NestedChat,
    Reply,
    Review,
    Swarm,
    Task,
    Verdict,
    tool,
)
from orchestrator.arena import Arena, Orchestrator
from orchestrator.core import jsontext
from orchestrator.core.definitions.definition import walk
from orchestrator.core.definitions.model import Usage
from orchestrator.core.exchange import ModelReply, ToolCall, ToolResult, Unavailable
from orchestrator.selection import LLMSelector, Selector
from orchestrator.termination import MaxMessageTermination, TextMentionTermination
from tests.simulation.workflows import WorkflowScript


class Counting(Selector):
    count: int = 0

    def select(self, messages, agents):
        self.count += len(messages)
        return agents[self.count % len(agents)]


class Drawing(Orchestrator):
    drawn: tuple[int, ...] = ()

    def step(self, agents):
        self.drawn += (self.rng.randrange(1000),)
        for agent in self.rng.choices(agents, k=2):
            self.environment.add_message(
                agent.name, self.act(agent, [*self.drawn, self.rng.random()])
            )
        return sum(self.drawn) > 900


def has_threads(seed):
    """Whether the seed's team has a workflow or parallel tools, and so may not repeat exactly."""
    return seed % 7 in (2, 5)


class Script:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.calls = Counter()
        """How often each tool call (by its key) and each model call was really made."""
        self.payments = Counter()
        self.model_calls = 0
        self.told = []
        self._refused = set()
        self.on_tool = lambda ctx: None
        self._counting = threading.Lock()
        self.functions = {}
        self.workflow = WorkflowScript(self)
        self._parallel_tools = has_threads(seed)
        kinds = [self._chat, self._chat, self._crew, self._crew, self._swarm, self._arena]
        if has_threads(seed):
            kinds = [*[self._workflow] * 5, self._crew_with_a_workflow, self._chat]
        self.team = self.random.choice(kinds)()

    @property
    def has_vote_or_model_selector(self):
        return any(
            isinstance(getattr(part, "selector", None), LLMSelector)
            or getattr(part, "process", None) == "consensus"
            for _, part in walk(self.team)
        )

    def lookup(self, what: str, ctx) -> str:
        with self._counting:
            self.calls[ctx.key] += 1
        self.on_tool(ctx)
        ctx.state[f"looked up {what}"] = True
        return f"found {what}"

    def model(self, request):
        seen = jsontext.digest([request.instructions, *map(_text, request.turns)])
        if seen < "1" and seen not in self._refused:
            self._refused.add(seen)
            raise Unavailable("the provider is down", retry_after=5)
        with self._counting:
            self.calls[seen] += 1
            self.model_calls += 1
        reply = ModelReply(text=f"thought {seen[:6]}")
        if "lookup" in [spec.name for spec in request.tools] and not isinstance(
            request.turns[-1], ToolResult
        ):
            calls = [
                ToolCall(id=f"c{n}", name="lookup", arguments=f'{{"what": "{seen[n]}"}}')
                for n in range(2)
            ]
            reply = ModelReply(tool_calls=tuple(calls))
        return reply, Usage(model_calls=1, input_tokens=5, output_tokens=1)

    def _plain(self, messages, ctx):
        ctx.state[_gist(messages)] = True
        return Reply(f"said {_gist(messages)}", output_tokens=3)

    def _calling(self, messages, ctx):
        return f"{ctx.call('lookup', _gist(messages))}, {ctx.call('lookup', 'more')}"

    def _flaky(self, messages, ctx):
        found = ctx.call("lookup", _gist(messages))
        if ctx.attempt == 1:
            raise OSError("not yet")
        return found

    def _asking(self, messages, ctx):
        return ctx.ask(Agent("oracle", tools=[self.lookup]), f"{ctx.agent} {_gist(messages)}")

    def _agents(self, at_least=1):
        policies = [None, self._plain, self._calling, self._flaky, self._asking]
        options = {"tools": [self.lookup], "parallel_tools": self._parallel_tools}
        return [
            Agent(f"agent{n}", policy=self.random.choice(policies), **options)
            for n in range(self.random.randint(at_least, 3))
        ]

    def _limits(self):
        # With no retries a flaky agent fails its run, and the operator has to resume it.
        return {"model": "openai:scripted", "max_retries": self.random.choice([0, 3])}

    def _workflow(self):
        return self.workflow.team(**self._limits())

    def _crew_with_a_workflow(self):
        scholar = Agent("scholar", tools=[self.lookup], parallel_tools=True, memory=False)
        tasks = [
            Task("flow", "Go", agent=self._workflow(), async_execution=True),
            Task("beside", "Look it up", agent="scholar", async_execution=True),
        ]
        return Crew("crew", agents=[scholar], tasks=tasks, share_context=False, **self._limits())

    def _chat(self, *, nested=False):
        pick, agents = self.random.choice, self._agents()
        stop = MaxMessageTermination(self.random.randint(2, 5))
        stop = pick([stop | TextMentionTermination("said 7"), stop & (lambda said: len(said) == 2)])
        side = NestedChat(
            "side",
            agents=["agent0"],
            after="agent0",
            max_rounds=1,
            summary=pick(["last", "llm"]),
            share_state=pick([True, False]),
        )
        # A nested chat's draws follow from its scope, whose number depends on what starts first.
        drawn = "round_robin" if nested else "random"
        return GroupChat(
            "chat",
            agents=[*agents, *pick([[], [], [Agent("person", kind="human")]])],
            selection=pick(["round_robin", drawn, "priority", "llm", "manual", Counting()]),
            termination=stop,
            nested=pick([[], [], [side]]),
            timeout=pick([None, 10**6]),
            **self._limits(),
        )

    def _swarm(self):
        [*agents, guest] = self._agents(at_least=2)

        def host(messages):
            return Reply("Who?", handoff="user") if len(messages) == 1 else guest

        return Swarm("swarm", agents=[Agent("host", policy=host), *agents], **self._limits())

    def _arena(self):
        return Arena("arena", self._agents(), orchestrator=Drawing, max_steps=3, **self._limits())

    def _crew(self, *, nested=False):
        pick = self.random.choice
        process = pick(["sequential", "sequential", "hierarchical", "consensus"])
        agents = self._agents(at_least=3 if process == "consensus" else 1)
        options = {"process": process, "max_parallel": pick([None, 2]), **self._limits()}
        if process == "consensus":
            options["vote"] = lambda task, candidates: 0
        else:
            agents.append(Agent("courier", policy=pick([self._delegating, self._paying])))
        if process == "hierarchical":
            options["manager"] = Agent("boss", policy=self._judging)
        if not nested:
            options["task_callback"] = pick([None, self._told])
            options["planning_model"] = pick([None, None, "openai:planner"])

        tasks = []
        for n in range(self.random.randint(1, 2 if nested or process == "consensus" else 3)):
            holder = None if process == "consensus" else pick(agents).name
            if not nested and self.random.random() < 0.2:
                chat, crew = (partial(make, nested=True) for make in (self._chat, self._crew))
                holder = pick([chat, self._swarm, crew])()
            task = Task(
                f"task{n}",
                f"Do part {n} {self.random.random()}",
                agent=holder,
                dependencies=[task.name for task in tasks if self.random.random() < 0.4],
                async_execution=pick([True, False]),
                review=pick(
                    [None, None, Review(strategy=self._strict, max_iterations=pick([1, 3]))]
                ),
                human_input=self.random.random() < 0.2,
            )
            tasks.append(task)
        # What a task sees of others that merely overlap it depends on timing.
        agents = [agent.replace(memory=False) for agent in agents]
        return Crew("crew", agents=agents, tasks=tasks, share_context=False, **options)

    def _delegating(self, messages, ctx):
        return f"kept {_gist(messages)}" if ctx.feedback else Delegate("not mine", to="agent0")

    def _paying(self, messages, ctx):
        return ctx.call(self.pay, _gist(messages))

    @tool(once=True, approval=lambda order: order < "8")
    def pay(self, order, ctx):
        with self._counting:
            self.payments[ctx.key] += 1
        self.on_tool(ctx)
        return "paid"

    def _judging(self, messages, ctx):
        return "approved" if ctx.purpose == "review" else "the boss did it"

    def _strict(self, result, task, ctx):
        sent_back = any(
            e.type == "review:completed" and e.data.task == task.name for e in ctx._site.step.log
        )
        return Verdict("approved" if sent_back else "needs_revision", "once more")

    def _told(self, result):
        self.told.append(result.name)


def _gist(messages):
    return jsontext.digest([message.content for message in messages])[:6]


def _text(turn):
    return [turn.text, *(call.arguments for call in getattr(turn, "tool_calls", ()))]
