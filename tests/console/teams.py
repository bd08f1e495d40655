"""What the console's worker serves."""

from pathlib import Path

from orchestrator import (
    Agent,
    Crew,
    Deadline,
    Delegate,
    GroupChat,
    NestedChat,
    Reply,
    Review,
    Task,
    Verdict,
    tool,
)
from orchestrator.arena import Arena
from tests.console import trees
from tests.support import waiters, workflows
from tests.support.waiting import until


@tool(once=True, approval=True)
def publish(text: str) -> str:
    """Publish a text."""
    return f"published {text}"


@tool(once=True)
def wire(cents: int) -> str:
    """Pay."""
    raise ConnectionError("the bank hung up")


@tool(once=True, approval=True)
def refund(order: str, ledger: str) -> str:
    """Pay an order back."""
    with Path(ledger).open("a") as file:
        print(order, file=file)
    return f"refunded {order}"


@tool(once=True)
def charge(cents: int) -> dict[str, str]:
    """Take a payment."""
    raise ConnectionError("the bank hung up")


def quote(text: str) -> str:
    """Say it back."""
    return text


def work(task, agent, ctx):
    if task.name == "figures" and agent.name == "writer":
        return Delegate("This needs SQL")
    if task.name == "publish":
        return ctx.call(publish, ctx.inputs["topic"])
    text = f"**{task.name}** on {ctx.inputs['topic']}" + (", revised" if ctx.feedback else "")
    return Reply(text, input_tokens=1200, output_tokens=34)


def judge(result):
    return Verdict("approved" if "revised" in result else "needs_revision", "Tighten it")


def pay(ctx):
    return ctx.call(wire, 500)


def refund_orders(ctx):
    orders, ledger = ctx.inputs["orders"], ctx.inputs["ledger"]
    return ", ".join(ctx.call(refund, order, ledger) for order in orders)


def take_payment(ctx):
    return ctx.call(charge, 500)["receipt"]


def draft(ctx):
    return f"Revised for: {ctx.feedback}" if ctx.feedback else ctx.inputs["text"]


def propose(task, agent):
    return {"ann": "Paris", "bob": "Lyon", "cy": "Nice"}[agent.name]


def vote_for_paris(task, candidates):
    return candidates.index("Paris")


def repeat(messages, ctx):
    return ctx.call(quote, messages[0].content)


def count(messages):
    return f"message {len(messages)}"


def next_in_a_long_chat(messages):
    return Reply(count(messages), handoff="ann" if len(messages) < 60 else "user")


def work_once_mended(ctx):
    return Path(ctx.inputs["file"]).read_text()


def hang_until_told(ctx):
    file = Path(ctx.inputs["file"])
    file.with_suffix(".begun").touch()
    until(file.exists)
    return "told"


brief = Crew(
    "brief",
    executor=work,
    agents=[Agent("writer", tools=[publish]), Agent("analyst", capabilities=["sql"])],
    tasks=[
        Task("figures", "Get the figures on {topic}", agent="writer"),
        Task(
            "text", "Write", agent="writer", dependencies=["figures"], review=Review(strategy=judge)
        ),
        Task("publish", "Publish", agent="writer", dependencies=["text"]),
    ],
)
bills = Crew("bills", agents=[Agent("clerk", policy=pay, tools=[wire])])
brittle = Crew("brittle", agents=[Agent("ann", policy=work_once_mended)], max_retries=1)
slow = Crew("slow", agents=[Agent("ann", policy=hang_until_told)])
counting = GroupChat("counting", agents=[Agent("ann", policy=count)], max_rounds=3)
interview = GroupChat(
    "interview",
    agents=[Agent("parrot", policy=repeat, tools=[quote]), Agent("guest", kind="human")],
    nested=[
        NestedChat("legal", agents=[Agent("lawyer", policy=count)], keywords="law", max_rounds=1)
    ],
    max_rounds=2,
)
dry = GroupChat("dry", agents=[Agent("ann")], model="echo", max_rounds=3)
refunds = Crew("refunds", agents=[Agent("clerk", policy=refund_orders, tools=[refund])])
shop = Crew("shop", agents=[Agent("clerk", policy=take_payment, tools=[charge])])
hurried = GroupChat(
    "hurried", agents=[Agent("guest", kind="human", deadline=Deadline("1h", "Pass"))], max_rounds=1
)
talk = GroupChat("talk", agents=[Agent("ann", policy=count), Agent("guest", kind="human")])
confirmed = Crew(
    "confirmed",
    agents=[Agent("ann", policy=draft)],
    tasks=[Task("letter", "Write", human_input=True)],
)
reviewed = Crew(
    "reviewed",
    agents=[Agent("ann", policy=draft)],
    tasks=[Task("letter", "Write", agent="ann", review=Review("user", max_iterations=2))],
)
written = Crew("written", agents=[Agent("ann", policy=draft)], tasks=[Task("letter", "Write")])
poll = Crew(
    "poll",
    executor=propose,
    vote=vote_for_paris,
    process="consensus",
    agents=[Agent("ann"), Agent("bob"), Agent("cy")],
    tasks=[Task("capital", "Name the capital")],
)
LONG_NAMES = [f"reconcile_quarterly_figures_for_{part}_of_the_group" for part in ("east", "west")]
quarters = Crew(
    "quarters",
    agents=[Agent("ann", policy=draft)],
    tasks=[Task(name, "Add up") for name in LONG_NAMES],
)
duel = Arena("duel", [Agent("ann", policy=count), Agent("bob", policy=count)], max_steps=2)
endless = GroupChat("endless", agents=[Agent("ann", policy=next_in_a_long_chat)], max_rounds=99)
pondering = GroupChat(
    "pondering", agents=[Agent("ann", policy=hang_until_told), Agent("guest", kind="human")]
)
chaired = GroupChat(
    "chaired",
    agents=[Agent("ann", policy=count), Agent("bob", policy=count)],
    selection="manual",
    max_rounds=1,
)
outsourced = Crew(
    "outsourced", agents=[Agent("ann", policy=draft)], tasks=[Task("mail", "Write", agent=reviewed)]
)

typed = workflows.typed
question, two_questions, payment = waiters.question, waiters.two_questions, waiters.payment
nap, tour, many, till = waiters.nap, waiters.tour, waiters.many, waiters.till
row, survey, regions, lenient, lead = (
    trees.row,
    trees.survey,
    trees.regions,
    trees.lenient,
    trees.lead,
)
echoing, buying = trees.echoing, trees.buying
