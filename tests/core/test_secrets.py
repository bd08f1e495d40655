"""Keys and passwords stay out of errors, journals, prompts and log records."""

import logging
import traceback

import pytest

from orchestrator import Agent, Crew, RunError, StepError, ToolError
from orchestrator.core.secrets import redacted
from orchestrator.testing import IsolatedClient, ScriptedModel, call

PASSWORD = "hunter2hunter2"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("at postgresql://shop:pw@db/shop.", "at postgresql://shop:***@db/shop."),
        ("['redis://:pw@db:6379/0', 'a@b']", "['redis://:***@db:6379/0', 'a@b']"),
        ("amqp://me@corp:p@ss@db/x@y", "amqp://me@corp:***@db/x@y"),
        ("https://me:ab/cd@db/x", "https://me:***@db/x"),
        ("https://me:1234@db", "https://me:***@db"),
        ("postgresql://db/x?password=pw&user=me", "postgresql://db/x?password=***&user=me"),
        ("host=db password=pw user=me", "host=db password=*** user=me"),
        ("host=db password='p w' user=me", "host=db password=*** user=me"),
        ("Server=db;Uid=me;Pwd=pw;", "Server=db;Uid=me;Pwd=***;"),
        ("https://0123456789abcdef0123@git.test/x", "https://***@git.test/x"),
        ("GET https://db/?q=1&apiKey=abc", "GET https://db/?q=1&apiKey=***"),
    ],
)
def test_a_password_in_any_url_is_masked(text, masked):
    assert redacted(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "http://host:8080/users/@ann",
        "http://[::1]:80/a@b",
        '{"url":"http://host:80","mail":"ann@b.test"}',
        "ssh://git@host:22/repo",
        "postgres is down",
        "://a:" * 100_000,
    ],
    ids=lambda text: text[:30],
)
def test_other_text_is_left_alone(monkeypatch, text):
    monkeypatch.setenv("DATABASE_URL", "postgresql://postgres:postgres@db")

    assert redacted(text) == text


def test_a_variables_secret_is_masked_however_it_is_spelt(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql://shop:hunter%402hunter@db")
    monkeypatch.setenv("A_KEY", "abcdefgh")
    monkeypatch.setenv("B_KEY", "abcdefgh/and-more")

    assert redacted("hunter@2hunter abcdefgh/and-more abcdefgh%2Fand-more") == "*** *** ***"


@pytest.mark.parametrize("kind", [ValueError, ToolError, StepError, type("Own", (StepError,), {})])
def test_a_password_in_a_tools_error_is_not_shown_stored_or_logged(kind, caplog):
    def backup() -> None:
        raise kind(f"postgresql://shop:{PASSWORD}@db refused")

    caplog.set_level(logging.DEBUG, "orchestrator")
    model = ScriptedModel(call("backup"), "Done")
    agents = [Agent("ann", model=model, tools=[backup]), Agent("bob", policy=backup)]

    with IsolatedClient() as client:
        client.run(Crew("c", agents=agents[:1]), "Go")
        with pytest.raises(RunError, match=r"shop:\*\*\*@db") as failed:
            client.run(Crew("c", agents=agents[1:], max_retries=0), "Go")

    assert "shop:***@db" in str(model.requests)
    assert PASSWORD not in f"{model.requests} {failed.value.result} {caplog.text}"


def test_our_records_are_masked_before_any_handler_sees_them(monkeypatch, caplog):
    monkeypatch.setenv("SHOP_TOKEN", PASSWORD)
    error = ExceptionGroup("both", [ValueError("fine")])
    error.exceptions[0].__cause__ = KeyError(PASSWORD)

    logging.getLogger("orchestrator_workers.new").warning("sent %s", [PASSWORD], exc_info=error)
    logging.getLogger("orchestrator.new").warning("sent %s", 1, exc_info=KeyError("harmless"))
    logging.getLogger("theirs").warning("sent %s", PASSWORD)

    masked, harmless, theirs = caplog.records
    formatted_anew = "".join(traceback.format_exception(*masked.exc_info))
    assert PASSWORD not in f"{vars(masked)} {formatted_anew}"
    assert masked.getMessage() == "sent ['***']" and "KeyError: '***'" in formatted_anew
    assert (harmless.args, harmless.exc_info[0], theirs.args) == ((1,), KeyError, (PASSWORD,))
