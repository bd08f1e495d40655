"""A tenant's budget pauses its runs, and lets them go on by themselves."""

from datetime import UTC, datetime

import pytest

from orchestrator import Agent, Budget, GroupChat, Model, Price, Reply
from orchestrator.core.tenants import TenantLimits
from tests.tenants.teams import writer

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

CAPPED = "TENANT_BUDGET_EXCEEDED"


def write(client, tenant="acme", **options):
    """A run of two model calls."""
    return client.submit(writer, inputs={"name": "a"}, tenant=tenant, **options)


def calls_of(client, tenant="acme"):
    return client.tenant(tenant).usage.model_calls


def chat_with(model, rounds=1):
    return GroupChat("talk", agents=[Agent("a", model=model)], max_rounds=rounds)


def test_runs_pause_at_the_cap_and_go_on_when_it_is_raised(database_url, client):
    client.set_tenant("acme", max_running=4, budget=Budget(model_calls=3), per="month")
    runs = [write(client) for _ in range(3)]
    assert [run.wait().status for run in runs] == ["completed", "paused", "paused"]
    error = runs[1].result().error
    assert error.code == CAPPED and "model_calls=3 a month (3 used)" in error.message
    assert (write(client, "brix").wait().status, client.tenant("acme").capped) == ("completed", 2)

    raised = client.set_tenant("acme", budget=Budget(model_calls=6))

    assert (raised.max_running, raised.per, raised.capped) == (4, "month", 0)
    assert ([run.wait().status for run in runs], calls_of(client)) == (["completed"] * 3, 6)


@pytest.mark.isolated_client
@pytest.mark.parametrize("is_a_tree", [False, True])
def test_runs_go_on_when_the_period_turns(client, is_a_tree):
    client.set_tenant("*", budget=Budget(model_calls=1), per="day")
    run = write(client, each=[{}] if is_a_tree else None)
    assert run.wait().error.code == CAPPED

    client.advance("1d")

    assert (run.wait().status, calls_of(client)) == ("completed", 1)


@pytest.mark.parametrize(
    ("per", "now", "first", "turn"),
    [
        ("month", "2028-02-29T23:59:59", "2028-02-01", "2028-03-01"),
        ("month", "2027-12-01T00:00:00", "2027-12-01", "2028-01-01"),
        ("day", "2027-01-31T12:00:00", "2027-01-31", "2027-02-01"),
    ],
)
def test_periods_are_those_of_utc(per, now, first, turn):
    now, first, turn = (datetime.fromisoformat(t).replace(tzinfo=UTC) for t in (now, first, turn))

    assert TenantLimits(per=per).period_at(now.timestamp()) == (first.timestamp() / 86400, turn)


@pytest.mark.parametrize("is_a_tree", [False, True])
def test_an_operators_pause_outlasts_a_raised_cap(client, is_a_tree):
    client.set_tenant("acme", budget=Budget(model_calls=1))
    run = write(client, each=[{}] if is_a_tree else None)
    run.wait()
    run.pause()

    client.set_tenant("acme", budget=None)

    assert (run.wait().status, calls_of(client)) == ("paused", 1)
    run.resume()
    assert run.wait().status == "completed"


def test_forks_and_deletions_leave_what_was_spent(client):
    run = write(client)
    whole = run.wait()
    fork = run.fork()
    assert (fork.wait().usage, calls_of(client)) == (whole.usage, 2)

    run.delete(), fork.delete()
    client.set_tenant("acme", budget=Budget(model_calls=2))

    assert (write(client).wait().error.code, client.tenant("acme").usage) == (CAPPED, whole.usage)


def test_spending_is_what_the_ledgers_add_up_to(client, provider):
    provider.answer_with(lambda request: "Hello")
    model = Model("openai:gpt-5.4-mini", price=Price(1_000, 3_000))
    spent = client.run(chat_with(model, 2), "Hi", tenant="acme").usage
    assert client.tenant("acme").usage == spent and spent.output_tokens

    client.set_tenant("acme", budget=Budget(usd=spent.cost_usd))

    assert client.submit(chat_with(model), "Hi", tenant="acme").wait().error.code == CAPPED


def test_a_cap_in_usd_stops_only_the_model_whose_price_is_unknown(client, provider):
    provider.answer_with(lambda request: "Hello")
    unpriced, priced = chat_with("openai:own"), chat_with(Model("openai:own", price=Price(1, 1)))
    client.run(unpriced, "Hi", tenant="acme")
    assert client.tenant("acme").usage.cost_usd is None
    client.set_tenant("acme", budget=Budget(usd=5))

    assert client.submit(unpriced, "Hi", tenant="acme").wait().error.code == "PRICE_UNKNOWN"
    assert client.run(priced, "Hi", tenant="acme").status == "completed"


def test_tokens_that_policies_report_count(client):
    agent = Agent("a", policy=lambda: Reply("Hello", output_tokens=60))
    client.set_tenant("acme", budget=Budget(tokens=100))

    paused = client.submit(
        GroupChat("talk", agents=[agent], max_rounds=5), "Hi", tenant="acme"
    ).wait()

    assert (paused.error.code, len(paused.messages)) == (CAPPED, 3)
