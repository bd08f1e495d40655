"""The code of the stored trees. It must keep its names and its calls."""

from orchestrator import Agent, Crew, Task, tool, workflow

called = []
is_broken = False


def note(what: str) -> str:
    called.append(what)
    if is_broken and what == "ship broken":
        raise OSError("no ship today")
    return what


@tool(once=True, approval=lambda order: order.startswith("large"))
def pay(order: str) -> str:
    return note(f"pay {order}")


@workflow(max_retries=0)
def order(ctx, task: str):
    return [ctx.call(pay, task), ctx.call(note, f"ship {task}")]


@workflow
def orders(ctx, names: list[str]):
    return [result.output for result in ctx.map(order, names, concurrency=1)]


@workflow
def depot(ctx, names: list[str]):
    return ctx.run(orders, inputs={"names": names}).output


def find():
    return ["Acme", "Brix", "Corr"]


buying = Crew(
    "buying",
    agents=[Agent("finder", policy=find), Agent("checker", model="openai:scripted")],
    tasks=[
        Task("find", "List the suppliers", agent="finder"),
        Task("check", "Check {item}", agent="checker", for_each="find", concurrency=1),
    ],
)


def model(request):
    return f"{request.last.split()[-1]} is sound"
