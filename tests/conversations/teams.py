"""Teams that hold conversations, for this process and for workers."""

from orchestrator import Agent, Crew, Reply, Swarm, Task, tool, workflow


def said(messages):
    return [(message.source, message.content) for message in messages]


def count(messages, ctx):
    ctx.state["turns"] = ctx.state.get("turns", 0) + 1
    return f"{len(messages)} messages, turn {ctx.state['turns']}, on {messages[-1].content}"


def greet(messages):
    return Reply("", handoff="billing") if "bill" in messages[-1].content else "front desk"


def bill(messages):
    if messages[-1].content == "refund":
        return Reply("Which order?", handoff="user")
    return f"billing has {messages[-1].content}"


counter = Swarm("counter", agents=[Agent("ann", policy=count)])
desk = Swarm(
    "desk",
    agents=[
        Agent("front", policy=greet, handoffs=["billing"]),
        Agent("billing", policy=bill, handoffs=["user"]),
    ],
)
counting_crew = Crew("crew", agents=[Agent("ann", policy=count)], tasks=[Task("job", "Help")])


@workflow
def counting(ctx, task: str):
    return f"{len(ctx.history)} before {task}"


@workflow
def held(ctx, task: str):
    if task == "hold":
        ctx.receive("go")
    return [message.content for message in ctx.history]


@workflow
def asking(ctx, task: str):
    return [ctx.ask("user", "How many?", output_type=int), ctx.ask("user", "Which colour?")]


@tool(once=True)
def refund(order: int) -> str:
    return f"refunded {order}"
