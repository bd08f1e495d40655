"""Teams that start children, for the console's worker."""

from pathlib import Path

from orchestrator import Agent, Crew, GroupChat, Task, workflow


@workflow(max_retries=0)
def row(ctx, name: str, does: str = "nothing", file: str = "") -> object:
    if does == "ask":
        return ctx.ask("user", f"What about {name}?")
    if does == "count":
        return ctx.ask("user", f"How many for {name}?", output_type=int)
    if does == "wait":
        does = ctx.receive("go")
    if does == "fail" and not (file and Path(file).exists()):
        raise ValueError(f"no figures for {name}")
    return name.upper()


@workflow
def survey(ctx, rows: list[dict]) -> list:
    first = ctx.run(row, inputs={"name": "first"})
    return [first.output, *(result.output for result in ctx.map(row, rows))]


@workflow
def regions(ctx, groups: list[list[dict]]) -> list:
    return [result.output for result in ctx.map(survey, [{"rows": rows} for rows in groups])]


@workflow
def lenient(ctx, rows: list[dict]) -> list:
    return [result.status for result in ctx.map(row, rows, allow_failures=True)]


def hand_over(ctx) -> str:
    return ctx.run(row, inputs={"name": "bees", "does": "ask"}).output


def buy(task):
    return ["Acme", "Brix"] if task.name == "find" else task.description


buying = Crew(
    "buying",
    executor=buy,
    agents=[Agent("buyer")],
    tasks=[
        Task("find", "List the suppliers"),
        Task("check", "Check {item}", for_each="find"),
        Task("order", "Order from {item}", for_each="find", human_input=True),
    ],
)
lead = GroupChat("lead", agents=[Agent("ann", policy=hand_over)], max_rounds=1)
echoing = Crew("echoing", agents=[Agent("ann", model="echo")], tasks=[Task("say", "Say {name}")])
