"""The teams that orchestrator runs. Its workers are started with this module."""

import time

from benchmarks.contestants import turns
from orchestrator import Agent, Context, Crew, GroupChat, Message, Model, Swarm, Task, workflow


def speak(messages: list[Message], ctx: Context) -> str:
    return turns.take_turn(len(messages) - 1, ctx.inputs["wait"])  # the first is the task


def speak_briefly(messages: list[Message]) -> str:
    return "Yes."


def work(messages: list[Message]) -> str:
    return turns.reply(0)


def chat(length: int) -> GroupChat:
    agents = [Agent(name, policy=speak) for name in turns.AGENTS]
    return GroupChat("chat", agents=agents, max_rounds=length)


def brief_chat(length: int) -> GroupChat:
    agents = [Agent(name, policy=speak_briefly) for name in turns.AGENTS]
    return GroupChat("brief", agents=agents, max_rounds=length)


def model_chat(length: int, url: str, wait: float) -> GroupChat:
    model = Model(f"openai:wait-{wait:g}", base_url=url)
    agents = [Agent(name) for name in turns.AGENTS]
    return GroupChat("model", agents=agents, model=model, max_rounds=length)


def crew(size: int) -> Crew:
    agents = [Agent(name, policy=work) for name in turns.AGENTS]
    tasks = [Task(f"task{n}", f"Write part {n}", agent=turns.speaker(n)) for n in range(size)]
    return Crew("crew", agents=agents, tasks=tasks)


counted: list[int] = []


def count(number: int) -> int:
    counted.append(number)
    return 1


@workflow
def count_in_order(ctx: Context, calls: int) -> int:
    total: int = sum(ctx.call(count, number) for number in range(calls))
    ctx.receive("go")
    return total


@workflow
async def count_with_awaits(ctx: Context, calls: int) -> int:
    total: int = sum([await ctx.call(count, number) for number in range(calls)])
    await ctx.receive("go")
    return total


COUNTING = {"sync": count_in_order, "async": count_with_awaits}


@workflow
async def sleeper(ctx: Context) -> None:
    await ctx.sleep("3d")


def nap(seconds: float) -> None:
    time.sleep(seconds)


@workflow
def child(ctx: Context, number: int, wait: float | None) -> int:
    """Makes one call that takes `wait` seconds or, with None, waits for a signal."""
    if wait is None:
        ctx.receive("go")
    else:
        ctx.call(nap, wait)
    return number


def reply(messages: list[Message]) -> str:
    return f"That is message {len(messages)}."


desk = Swarm("desk", agents=[Agent("clerk", policy=reply)])
