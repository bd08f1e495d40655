"""A workflow's inputs and its output."""

import threading
import uuid
from datetime import date, datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

from orchestrator import DefinitionError, RunError, Workflow, workflow
from orchestrator.core.definitions.inputs import Entered
from orchestrator.engine.run import stored_team
from tests.support.workflows import Order, Size, repeat, typed

ORDER = Order(item="tea", price=Decimal("1.50"), due=date(2030, 2, 1))


@pytest.fixture(params=["with its code", "as stored"])
def team(request):
    """As stored, it is what a submit by name has: a schema, and no function."""
    is_live = request.param == "with its code"
    return typed if is_live else stored_team.thaw(stored_team.freeze(typed).body)


def test_defaults_apply(client, team):
    output = client.run(team, inputs={"code": "a"}).output

    assert [output[name] for name in ("limit", "day", "fee", "order", "size")] == [
        *map(repr, (5, date(2030, 1, 1), Decimal("0.10"), None, Size.SMALL))
    ]


def test_typed_values_come_back_as_they_were(client, team):
    inputs = {
        "code": "\ud800",
        "day": date(2031, 5, 6),
        "fee": Decimal("1.100"),
        "days": [date(2031, 1, 1)],
        "notes": {1: "one"},
        "order": ORDER,
        "size": Size.LARGE,
        "loose": {"any": [1]},
    }

    output = client.run(team, inputs=inputs).output

    assert {name: output[name] for name in inputs} == {k: repr(v) for k, v in inputs.items()}


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("code", "007", "007"),
        ("code", "null", "null"),
        ("limit", "7", 7),
        ("rush", "True", True),
        ("rush", "no", False),
        ("day", "2031-05-06", date(2031, 5, 6)),
        ("fee", "0.10000000000000000010", Decimal("0.10000000000000000010")),
        ("days", '["2031-05-06"]', [date(2031, 5, 6)]),
        ("order", ORDER.model_dump_json(), ORDER),
        ("order", "null", None),
        ("size", "large", Size.LARGE),
        ("loose", "2.5", 2.5),
    ],
)
def test_what_a_person_types_is_read_as_the_declared_type(client, team, name, text, value):
    result = client.run(team, inputs={"code": "a", name: Entered(text)})

    assert result.output[name] == repr(value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("limt", 1),
        ("code", 7),
        ("code", date(2030, 1, 1)),
        ("code", SecretStr("hush")),
        ("limit", "5"),
        ("limit", True),
        ("limit", 1.5),
        ("limit", 0),
        ("limit", Entered("many")),
        ("rush", 1),
        ("day", "soon"),
        ("day", datetime(2030, 1, 1, 12)),
        ("days", {date(2030, 1, 1)}),
        ("notes", {"one": "one"}),
        ("loose", {1: "one"}),
        ("fee", "much"),
        ("way", "land"),
        ("order", {"item": "tea"}),
        ("order", {"item": "tea", "price": "1", "prize": 2}),
        ("loose", Decimal(1)),
        ("loose", threading.Lock()),
    ],
)
def test_a_wrong_input_is_refused_by_name_and_nothing_is_stored(client, team, name, value):
    with pytest.raises(DefinitionError, match=f"input '{name}'") as refusal:
        client.submit(team, inputs={"code": "a", name: value})

    assert (refusal.value.code, client.list()) == ("INVALID_INPUT", [])
    assert "hush" not in str(refusal.value)


def test_a_missing_input_is_named_with_its_type(client, team):
    with pytest.raises(DefinitionError, match=r"'code' \(str\) is missing. Pass -i") as refusal:
        client.submit(team)

    assert refusal.value.code == "MISSING_INPUT"


def test_text_for_a_list_is_told_to_be_json(client, team):
    with pytest.raises(DefinitionError, match="write JSON"):
        client.submit(team, inputs={"code": "a", "days": Entered("2031-01-01")})


def test_a_default_is_each_runs_own(client):
    @workflow
    def collect(seen: list[int] = Field(default_factory=list)):  # noqa: B008
        seen.append(1)
        return seen

    assert [client.run(collect).output for _ in range(2)] == [[1], [1]]


class Contact(BaseModel):
    model_config = ConfigDict(extra="allow")
    mail: str = Field(alias="e-mail")

    @field_validator("mail")
    @classmethod
    def has_an_at(cls, mail):
        assert "@" in mail, "no @"
        return mail


@workflow
def greet(to: Contact, /) -> Contact:
    return to


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_model_keeps_its_aliases_and_extra_keys(client, is_stored):
    team = stored_team.thaw(stored_team.freeze(greet).body) if is_stored else greet
    data = {"e-mail": "a@b", "note": 1}

    for given in (data, Contact(**data)):
        assert client.run(team, inputs={"to": given}).output_as(Contact) == Contact(**data)


def test_a_users_validator_runs_as_soon_as_its_code_is_at_hand(client):
    inputs = {"to": {"e-mail": "nobody"}}
    with pytest.raises(DefinitionError, match="no @"):
        client.submit(greet, inputs=inputs)
    with pytest.raises(RunError, match="no @") as failure:
        client.run(stored_team.thaw(stored_team.freeze(greet).body), inputs=inputs)

    assert (failure.value.code, failure.value.result.metrics["retries"]) == ("INVALID_INPUT", 0)


def test_the_task_goes_to_the_parameter_of_that_name(client):
    assert client.run(repeat, "Go", inputs={"times": 2}).output == ["Go", "Go"]
    assert client.run(repeat, inputs={"task": "Go"}).output == ["Go"]


@pytest.mark.parametrize(
    ("team", "task", "inputs", "words"),
    [
        (typed, "Go", {"code": "a"}, "takes no task"),
        (repeat, "Go", {"task": "Stop"}, "given twice"),
        (repeat, None, {}, "needs a task"),
    ],
)
def test_a_task_is_never_dropped(client, team, task, inputs, words):
    with pytest.raises(DefinitionError, match=words):
        client.submit(team, task, inputs=inputs)


def returning(value, hint=None):
    def function():
        return value

    function.__annotations__ = {} if hint is None else {"return": hint}
    return Workflow("returning", function)


@pytest.mark.parametrize(
    ("value", "hint", "data"),
    [
        (date(2030, 1, 1), date, "2030-01-01"),
        (Decimal("1.50"), Decimal, "1.50"),
        ("5", int | str, "5"),
        ("\ud800", str, "\ud800"),
        (b"\xff", bytes, "_w=="),
        ({1: Size.LARGE}, dict[int, Size], {"1": "large"}),
        (ORDER, Order, {"item": "tea", "price": "1.50", "due": "2030-02-01"}),
        (None, type(None), None),
    ],
)
def test_the_output_is_json_data_from_which_its_type_is_restored(client, value, hint, data):
    result = client.run(returning(value, hint))

    assert (result.output, repr(result.output_as(hint))) == (data, repr(value))


@pytest.mark.parametrize(
    ("value", "hint", "words"),
    [
        (ORDER, None, "without a type .it is of the type Order"),
        ({"at": date(2030, 1, 1)}, dict, r"as dict .its part \['at'\] is of the type date"),
        (SecretStr("hush"), SecretStr, "a SecretStr is never stored"),
        ("many", int, "as int .Input should be a valid integer"),
    ],
)
def test_an_output_that_cannot_come_back_fails_the_run_at_once(client, value, hint, words):
    with pytest.raises(RunError, match=words) as failure:
        client.run(returning(value, hint))

    assert (failure.value.code, failure.value.result.metrics["retries"]) == ("INVALID_REPLY", 0)


def takes_any(**inputs): ...
def takes_an_id(key: uuid.UUID = Field(default_factory=uuid.uuid4)): ...  # noqa: B008
def takes_a_secret(keys: list[SecretStr]): ...
def takes_a_thread(thread: threading.Thread): ...
def takes_the_unknown(what: "Undefined"): ...  # noqa: F821
def yields():
    yield


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: workflow(takes_any), "'inputs' of takes_any stands for no one input"),
        (lambda: workflow(takes_a_secret), r"is a list\[SecretStr\], which can't be stored"),
        (lambda: workflow(takes_a_thread), "is a Thread, which can't be stored"),
        (lambda: workflow(takes_the_unknown), "'Undefined' is not defined"),
        (lambda: workflow(takes_an_id), "a default that differs each time"),
        (lambda: workflow(yields), "can't yield"),
        (lambda: workflow("name"), "goes on a function"),
        (lambda: workflow(retries=1)(repeat.function), "Did you mean 'max_retries'"),
        (lambda: Workflow("w", repeat, parameters=[{"name": "x"}]), "its function's parameters"),
        (lambda: Workflow("w", repeat, timeout=1, step_timeout=2), "the same limit"),
        (lambda: Workflow("w", "tests.support.workflows:repat"), "Did you mean 'repeat'"),
        (lambda: Workflow("w"), "function: this is required"),
    ],
)
def test_a_wrong_declaration_is_refused(make, words):
    with pytest.raises(DefinitionError, match=words):
        make()
