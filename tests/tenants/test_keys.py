"""Each tenant's own key, from a model's `api_key` function."""

import asyncio
import gc
import json
import logging
from pathlib import Path

import pytest
import sqlalchemy as sa
from pydantic import SecretStr

from orchestrator import Agent, Crew, DefinitionError, GroupChat, Model, Review, Task, load_team
from orchestrator.core import secrets
from orchestrator.core.definitions.model import RateLimit
from orchestrator.core.definitions.stored import as_data
from orchestrator.core.messages import Message
from orchestrator.models import pools, providers
from orchestrator.selection import LLMSelector
from orchestrator.store import rates, tables
from tests.models.test_privacy import PATHS, SECRET, stranger
from tests.support.provider import Fail, Hang, Say, call
from tests.support.teams import model_crew
from tests.support.waiting import until
from tests.tenants.keyed import errand, key_of_tenant, keyed, set_keys
from tests.tenants.test_apart import tables_with

__all__ = ["stranger"]

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

ACME, BRIX = "acme/Key+0001", "brix/Key+0002"
# The key's function is in a module that the worker isn't given, and the child inherits it.
ERRANDS = """
from orchestrator import Agent, Crew, Task, workflow
from tests.tenants.keyed import keyed

helper = Crew("helper", agents=[Agent("bob")], tasks=[Task("help", "Help")])

@workflow(model=keyed())
def errand(ctx):
    return [ctx.ask(Agent("ann"), "Think"), ctx.run(helper).output]
"""


@pytest.fixture(autouse=True)
def vault():
    set_keys(acme=ACME, brix=BRIX, twin=ACME)


def keys_sent(provider):
    return [request.key for request in provider.requests]


@pytest.mark.parametrize("vendor", PATHS)
def test_a_tenants_key_goes_with_nothing_of_the_operators_or_anothers(
    client, stranger, monkeypatch, vendor
):
    monkeypatch.setenv(
        f"{vendor.removesuffix('-responses').upper()}_BASE_URL", stranger.url + PATHS[vendor]
    )
    stranger.script(Fail(401, headers={"Set-Cookie": "account=acme"}), "Hi")
    team = model_crew(model=keyed(f"{vendor}:acme/x"))

    results = [client.submit(team, tenant=name).wait() for name in ("acme", "brix")]

    assert ([r.status for r in results], keys_sent(stranger)) == (
        ["paused", "completed"],
        [ACME, BRIX],
    )
    headers = json.dumps([request.headers for request in stranger.requests])
    assert SECRET not in headers and "account=acme" not in headers


def test_a_function_may_be_async_use_deps_and_give_a_secret_str(client, provider):
    async def key(ctx):
        return SecretStr(f"{ctx.deps[ctx.tenant]}\n")

    provider.script("Hi")

    client.run(model_crew(model=keyed(api_key=key), deps=lambda: {"acme": ACME}), tenant="acme")

    assert keys_sent(provider) == [ACME]


def test_asks_and_children_use_it_and_a_replay_does_not_call_it(client, provider):
    asked = []

    def key(ctx):
        asked.append(ctx.agent.name)
        return key_of_tenant(ctx)

    provider.script("Thought", "Helped")

    result = client.run(errand.replace(model=keyed(api_key=key)), tenant="acme")

    assert (result.output, keys_sent(provider)) == (["Thought", "Helped"], [ACME] * 2)
    assert asked == ["ann", "bob"]


def test_managers_planners_reviewers_embedders_and_selectors_use_it(client, provider):
    provider.answer_with("ann")
    provider.embedder = lambda text: [1.0, 0.0]
    agents = [Agent(name, policy=lambda ctx: "Done") for name in ("ann", "bob")]
    job = Task("job", "Do", agent="ann")
    teams = [
        Crew("c", agents=agents, tasks=[job], memory="m", embedder=keyed("openai:e")),
        Crew("c", agents=agents, tasks=[job], planning_model=keyed()),
        Crew(
            "c",
            agents=agents,
            tasks=[Task("job", "Do")],
            process="hierarchical",
            manager_model=keyed(),
        ),
        Crew(
            "c",
            agents=[*agents, Agent("judge", model=keyed())],
            tasks=[job.replace(review=Review("judge"))],
            max_retries=0,
        ),
        GroupChat("c", agents=agents, selection=LLMSelector(model=keyed()), max_rounds=1),
    ]

    for team in teams:
        client.submit(team, "Go", tenant="brix").wait()
        assert {*keys_sent(provider), *provider.embedding_keys} == {BRIX}
        provider.requests.clear(), provider.embedding_keys.clear()


def test_outside_a_run_it_is_called_with_no_ctx(provider):
    async def key(ctx):
        return ACME if ctx is None else None

    provider.script("bob")

    LLMSelector(model=keyed(api_key=key)).select([Message("u", "Hi")], ["ann", "bob"])

    assert keys_sent(provider) == [ACME]


def test_a_refused_key_is_masked_and_its_successor_needs_no_restart(client, provider, caplog):
    def leak():
        raise ValueError(f"sent {ACME}")

    provider.script(call("leak"), Fail(401, f"Wrong key {ACME}"), "Done")
    run = client.submit(model_crew(leak, model=keyed()), tenant="acme")

    with caplog.at_level(logging.DEBUG, "orchestrator"):
        error = run.wait().error
    set_keys(acme="a-newer-key")
    run.resume()

    assert error.code == "MODEL_AUTH" and "Wrong key ***" in error.message
    assert "api_key function return a valid key" in error.message
    assert (run.wait().output, keys_sent(provider)) == ("Done", [ACME, ACME, "a-newer-key"])
    assert "sent ***" in caplog.text and ACME not in caplog.text
    assert tables_with(client, ACME) == tables_with(client, "a-newer-key") == set()


def raising(error):
    def key():
        raise error

    return key


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda: None, "returned None"),
        (lambda: " ", "returned empty text"),
        (lambda: "None", "8 to 16,384 characters"),
        (lambda: f"Bearer {ACME}", "with a space"),
        (lambda: {"key": ACME}, "type dict"),
        (raising(KeyError("acme")), "raised KeyError: 'acme'"),
        (raising(SystemExit(1)), "raised SystemExit"),
        (raising(ValueError("bad sk-0123456789abcdefghij")), "raised ValueError: bad ***"),
        (lambda ctx: ctx.call(key_of_tenant), "can't make calls"),
    ],
)
def test_without_a_key_the_run_pauses_and_nothing_is_sent(client, provider, function, said):
    spare = Model("openai:spare", api_key_env="OPENAI_API_KEY")
    team = model_crew(model=keyed(api_key=function, fallbacks=[spare]))

    result = client.submit(team, tenant="acme").wait()

    assert (result.status, result.error.code, provider.requests) == ("paused", "MODEL_AUTH", [])
    assert said in result.error.message and "the tenant 'acme'" in result.error.message
    assert ACME not in result.error.message


def test_a_vault_that_is_down_is_waited_for(client, provider, background):
    team = model_crew(model=keyed(api_key=raising(ConnectionError("no vault"))))
    run = client.submit(team, tenant="acme")
    waiting = background(run.wait)

    [wait, *_] = until(lambda: [e.data for e in run.events() if e.type == "model:unavailable"])

    assert "ConnectionError: no vault" in wait.message
    run.cancel()
    assert (waiting.result(60).status, provider.requests) == ("cancelled", [])


def test_a_fallback_gets_its_own_key_only_when_it_is_tried(client, provider):
    asked = []
    spare = keyed("anthropic:spare", lambda ctx: asked.append(ctx.tenant) or "the-spare-key")
    provider.script("Hi", Fail(402), "Hi")

    for name in ("acme", "brix"):
        client.run(model_crew(model=keyed(fallbacks=[spare])), tenant=name)

    assert (keys_sent(provider), asked) == ([ACME, BRIX, "the-spare-key"], ["brix"])


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({"api_key": ACME}, "Give a function that returns it"),
        ({"api_key": f"account:{ACME}"}, "Give a function that returns it"),
        ({"api_key": SecretStr(ACME)}, "Give a function that returns it"),
        ({"api_key": ""}, "Give a function that returns it"),
        ({"api_key": lambda tenant: ACME}, "may also take `ctx`"),
        ({"api_key_env": "OURS"}, "Remove one"),
        ({"client": dict}, "its own address and key"),
        ({"fallbacks": ["openai:spare"]}, "Give it an api_key too"),
    ],
)
def test_mistakes_are_refused_without_quoting_the_key(options, cure):
    with pytest.raises(DefinitionError, match=cure) as raised:
        keyed(**options)

    assert ACME not in str(raised.value)


def test_a_file_names_a_function_and_may_not_hold_a_key():
    file = Path("team.yaml")
    text = "name: c\nkind: crew\nagents: {ann: }\nmodel: {name: 'openai:x', api_key: '%s'}\n"
    file.write_text(text % "tests.tenants.keyed:key_of_tenant")
    stored = as_data(load_team(file).model, {})
    file.write_text(text % ACME)

    with pytest.raises(DefinitionError, match="module:function") as raised:
        load_team(file)

    assert ACME not in str(raised.value)
    assert stored["api_key"]["$code"] == "tests.tenants.keyed:key_of_tenant"
    assert "api_key" not in as_data(Model("openai:x"), {})


def test_another_model_keeps_the_function_or_is_refused():
    team = model_crew(model=keyed(fallbacks=[keyed("anthropic:spare")]))
    ours = Model("anthropic:y", api_key_env="OURS")

    assert team.with_model("openai-responses:y").model == keyed("openai-responses:y")
    assert (team.with_model(ours).model, team.with_model("echo").model) == (ours, Model("echo"))
    for other in ("anthropic:y", Model("openai:y", base_url="http://127.0.0.1:1/v1")):
        with pytest.raises(DefinitionError, match="another provider or address"):
            team.with_model(other)
    with pytest.raises(DefinitionError, match="Give it an api_key too"):
        team.with_model(Model("openai:y", fallbacks=["openai:z"]))


@pytest.mark.parametrize(
    "team",
    [
        model_crew(model=keyed(max_rpm=1)),
        model_crew(model=keyed(max_tpm=111)),
        model_crew(model=keyed(), max_rpm=1),
    ],
)
def test_a_rate_limit_holds_up_only_those_who_share_the_key(client, provider, background, team):
    provider.answer_with("Hi")
    client.run(team, tenant="acme")
    held = client.submit(team, tenant="twin")
    waiting = background(held.wait)
    parked = sa.select(tables.steps).where(
        tables.steps.c.run_id == held.id,
        tables.steps.c.epoch > 0,
        tables.steps.c.status != "running",
    )
    until(lambda: client._backend.query(lambda tx: tx.execute(parked).all()))

    client.run(team, tenant="brix")

    held.cancel()
    assert (waiting.result(60).status, keys_sent(provider)) == ("cancelled", [ACME, BRIX])
    assert tables_with(client, ACME) == tables_with(client, BRIX) == set()


def test_the_windows_of_keys_that_are_gone_are_removed(database_url, client):
    def take(tx):
        for key, used in (("b", '{"1": 1}'), ("c", json.dumps({int(tx.now): 1}))):
            tx.insert_if_new(tables.rates, {"key": key, "used": used})
        rates.take(tx, [RateLimit("a", 1)])
        return sorted(tx.execute(sa.select(tables.rates.c.key)).scalars())

    assert client._backend.engine.database.write(take) == ["a", "c"]


def test_masking_is_bounded_and_never_forgets_a_key_in_use():
    in_use = secrets.secret_of("key/in-use")
    for number in range(3000):
        secrets.secret_of(f"key-number-{number:04}")
    gc.collect()

    text = secrets.redacted("key/in-use key%2Fin-use key-number-2999 key-number-0000")

    assert (text, repr(in_use)) == ("*** *** *** key-number-0000", "***")
    assert len(secrets._in_use) < 2 * secrets.RECENT_SECRETS


def test_many_keys_share_one_pool_and_cut_off_no_call(client, provider, background):
    async def crowd():
        models = (keyed(api_key=secrets.secret_of(f"key-of-{n:04}")) for n in range(70))
        return [await providers.connect(providers.endpoint_for(model)) for model in models]

    def slow(request):
        built.extend(asyncio.run(crowd()))
        gc.collect()
        return Say("Hi")

    built = []
    provider.script(slow)

    assert client.run(model_crew(model=keyed()), tenant="acme").output == "Hi"
    assert {model.client._client for model in built} == {pools.shared_pool("openai")}
    assert (providers._with_given_key.cache_info().currsize, len(provider.requests)) == (64, 1)


def test_on_workers_no_tenants_trouble_holds_up_another(cluster, shell, provider):
    hang = Hang()
    troubles = {
        "key-of-wrong": Fail(401, "key-of-wrong is wrong"),
        "key-of-broke": Fail(402),
        "key-of-hasty": Fail(429, headers={"Retry-After": "600"}),
        "key-of-stuck": hang,
    }
    provider.answer_with(lambda request: troubles.get(request.key, "Fine"))
    names = [key.removeprefix("key-of-") for key in troubles]
    set_keys(acme=ACME, **dict(zip(names, troubles, strict=True)))
    Path("errands.py").write_text(ERRANDS)
    shell.workers(1, "errands.py", "--concurrency", 2)
    runs = {name: cluster.submit("errand", tenant=name) for name in (*names, "keyless")}
    until(lambda: set(keys_sent(provider)) == set(troubles))

    assert cluster.submit("errand", tenant="acme").wait(60).output == ["Fine", "Fine"]

    codes = [runs[name].wait(60).error.code for name in ("wrong", "broke", "keyless")]
    assert codes == ["MODEL_AUTH", "MODEL_QUOTA", "MODEL_AUTH"]
    set_keys(wrong=BRIX)
    runs["wrong"].resume()
    assert runs["wrong"].wait(60).output == ["Fine", "Fine"]
    assert keys_sent(provider)[4:] == [ACME, ACME, BRIX, BRIX]
    assert [tables_with(cluster, key) for key in (ACME, BRIX, "key-of-")] == [set()] * 3
    runs["stuck"].cancel()
