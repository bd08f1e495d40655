"""Chat Completions, through OpenAI's own client."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.console.site import READ_TOKEN, TOKEN
from tests.protocols.pacing import breaking, held
from tests.support.provider import Fail, Say, call

PIXEL = "data:image/png;base64,iVBORw0KGgo="


@pytest.fixture
def sdk(server, run_id):
    """Each test is a tenant of its own."""
    with openai.OpenAI(
        base_url=f"{server.url}/v1",
        api_key=TOKEN,
        default_headers={"Orchestrator-Tenant": run_id},
        http_client=httpx2.Client(trust_env=False, verify=False),
        timeout=60,
    ) as sdk:
        yield sdk


@pytest.fixture
def ask(sdk):
    def ask(team, text="Hello", *, earlier=(), **options):
        messages = [*earlier, {"role": "user", "content": text}]
        return sdk.chat.completions.create(model=team, messages=messages, **options)

    return ask


@pytest.fixture
def runs(server, run_id):
    return lambda: server.client.list(tenant=run_id)


def text_of(answer):
    """The client doesn't check what it is sent, so this does."""
    if isinstance(answer, ChatCompletion):
        return ChatCompletion.model_validate(answer.to_dict()).choices[0].message.content
    chunks = (ChatCompletionChunk.model_validate(chunk.to_dict()) for chunk in answer)
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def read_until(stream, words):
    text = ""
    while words not in text:
        text += text_of([next(stream)])
    return text


def test_teams_are_listed_as_models_behind_the_token(sdk, ask):
    assert {"desk", "a/panel", "form"} <= {each.id for each in sdk.models.list()}
    assert sdk.with_options(api_key=READ_TOKEN).models.retrieve("a/panel").id == "a/panel"
    with pytest.raises(openai.NotFoundError, match="mean 'desk'") as unknown:
        ask("dsek")
    with pytest.raises(openai.AuthenticationError) as stranger:
        sdk.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.PermissionDeniedError):
        sdk.with_options(api_key=READ_TOKEN).chat.completions.create(model="desk", messages=[])

    assert (unknown.value.code, unknown.value.param) == ("model_not_found", "model")
    assert stranger.value.code == "invalid_api_key"


def test_a_swarms_answer_is_the_same_streamed_or_not(ask, model, runs):
    def script():
        model.script(
            Say("Let me look.", calls=[("look_up", {"order": 7})]),
            Say("Refunds will know.", calls=[("transfer_to_refunds", {})]),
            Say("It has shipped."),
        )

    script()
    whole = ask("desk", user="kim", metadata={"shop": "berlin"})
    script()
    chunks = list(ask("desk", stream=True, stream_options={"include_usage": True}))

    assert (
        text_of(whole) == text_of(chunks) == "Let me look.\n\nRefunds will know.\n\nIt has shipped."
    )
    assert whole.usage == chunks[-1].usage
    assert whole.usage.to_dict() == {
        "prompt_tokens": 300,
        "completion_tokens": 30,
        "total_tokens": 330,
    }
    assert [whole.choices[0].finish_reason, chunks[-2].choices[0].finish_reason] == ["stop"] * 2
    assert {run.id: run.status for run in runs()} == dict.fromkeys(
        (whole.id, chunks[0].id), "completed"
    )
    assert runs()[-1].result().labels.items() >= {"user": "kim", "shop": "berlin"}.items()


def test_history_reaches_every_kind_of_team_and_is_not_counted(ask, model):
    earlier = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "I am Kim"},
        {"role": "assistant", "content": "Hi Kim", "refusal": None, "annotations": []},
    ]
    parts = [
        {"type": "text", "text": "See this"},
        {"type": "image_url", "image_url": {"url": PIXEL}},
        {"type": "file", "file": {"file_data": "JVBERi0x", "filename": "a.pdf"}},
    ]
    model.script(Say("A pixel"), Say("A draft"), Say("The report"))

    panel = text_of(ask("a/panel", parts, earlier=earlier, stream=True))
    report = text_of(ask("report", "On bees", earlier=earlier, stream=True))

    assert (panel, report) == ("ann: A pixel\n\nbob: I count 5", "The report")
    for request in model.requests[:2]:
        assert "Be brief." in request.system
        assert "Hi Kim" in str(request.turns)
    assert PIXEL in str(model.requests[0].body)
    assert "data:application/pdf;base64,JVBERi0x" in str(model.requests[0].body)
    assert "On bees" in str(model.requests[1].turns)


@pytest.mark.parametrize(
    ("options", "param"),
    [
        ({"temperature": 0}, "temperature"),
        ({"n": 2}, "n"),
        ({"max_completion_tokens": 5}, "max_completion_tokens"),
        ({"store": False}, "store"),
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
        ({"extra_body": {"tenant": "acme"}}, "tenant"),
        ({"extra_body": {"stream": "yes"}}, "stream"),
        ({"text": [{"type": "input_audio"}]}, "messages[0].content[0]"),
        ({"text": " "}, "messages"),
        ({"earlier": [{"role": "tool", "content": "5"}]}, "messages[0].role"),
        ({"extra_headers": {"Orchestrator-Tenant": "*"}}, None),
        ({"text": [{"type": "image_url", "image_url": {"url": "file:///a"}}]}, "content"),
    ],
)
def test_what_cannot_be_honoured_is_refused(ask, runs, options, param):
    with pytest.raises(openai.BadRequestError) as refused:
        ask("desk", **options)

    assert (refused.value.type, refused.value.param) == ("invalid_request_error", param)
    assert runs() == []


def test_tokens_come_live_and_hanging_up_cancels_nothing(ask, model, runs):
    reply, go_on = held("One two three four five six")
    model.script(reply)

    with ask("desk", stream=True, n=1, tools=[], temperature=None) as stream:
        assert "six" not in read_until(stream, "One")
    go_on.set()

    assert runs()[0].wait(60).output == "One two three four five six"


def test_a_reply_that_starts_again_is_never_doubled(ask, model):
    same, fail = breaking("It has")
    model.script(same, Say("It has shipped."))
    stream = ask("desk", stream=True)
    begun = read_until(stream, "It has")
    fail.set()
    assert begun + text_of(stream) == "It has shipped."

    other, fail = breaking("It is")
    model.script(other, Say("We lost it."))
    stream = ask("desk", stream=True)
    read_until(stream, "It is")
    fail.set()
    with pytest.raises(openai.APIError) as restarted:
        text_of(stream)

    key = {"Idempotency-Key": restarted.value.body["run_id"]}
    assert restarted.value.code == "REPLY_RESTARTED"
    assert text_of(ask("desk", extra_headers=key)) == "We lost it."


def test_a_reply_that_was_cut_off_is_no_part_of_an_unstreamed_answer(ask, model):
    model.script(Say("It is a very", cut_off=True), Say("Shipped."))

    assert text_of(ask("desk")) == "Shipped."


def test_the_clients_retry_after_a_timeout_joins_its_run(sdk, model, runs):
    reply, go_on = held("One two three four five six")
    model.script(reply)

    def on_request(request):
        if request.headers["x-stainless-retry-count"] != "0":
            request.extensions["timeout"] = httpx2.Timeout(60).as_dict()
            go_on.set()

    hooked = httpx2.Client(trust_env=False, verify=False, event_hooks={"request": [on_request]})
    with sdk.with_options(http_client=hooked, timeout=httpx2.Timeout(60, read=0.2)) as hasty:
        answer = hasty.chat.completions.create(
            model="desk", messages=[{"role": "user", "content": "Hello"}]
        )

    assert (text_of(answer), len(runs())) == ("One two three four five six", 1)


def test_equal_requests_get_runs_of_their_own_unless_they_have_one_key(ask, model, runs):
    model.script(*[Say("Hi")] * 5)
    together = threading.Barrier(4)

    def at_once(headers):
        together.wait(60)
        return ask("desk", extra_headers=headers).id

    with ThreadPoolExecutor(4) as pool:
        plain = set(pool.map(at_once, [{}] * 4))
        keyed = set(pool.map(at_once, [{"Idempotency-Key": "k"}] * 4))
    with pytest.raises(openai.ConflictError):
        ask("desk", "Other", extra_headers={"Idempotency-Key": "k"})
    with pytest.raises(openai.ConflictError, match="not by this tenant"):
        ask("desk", extra_headers={"Idempotency-Key": min(plain), "Orchestrator-Tenant": "other"})

    assert (len(plain), len(keyed), len(runs())) == (4, 1, 5)


def test_a_failure_is_an_error_that_the_client_does_not_retry(ask, model, runs):
    model.script(*[Fail(400)] * 4)  # each run asks for a stream, and then without one

    with pytest.raises(openai.APIStatusError) as failed:
        ask("desk")
    with pytest.raises(openai.APIError) as streamed:
        text_of(ask("desk", stream=True))

    assert (failed.value.status_code, failed.value.body["run_id"]) == (424, runs()[-1].id)
    assert (failed.value.code, streamed.value.code) == ("MODEL_REJECTED",) * 2
    assert [run.status for run in runs()] == ["failed"] * 2


@pytest.mark.parametrize(("how", "code"), [("pause", "RUN_PAUSED"), ("cancel", "RUN_CANCELLED")])
def test_an_operator_ends_a_stream_with_an_error(ask, runs, how, code):
    stream = ask("form", "sleep", stream=True)
    getattr(runs()[0], how)()

    with pytest.raises(openai.APIError) as ended:
        text_of(stream)
    assert ended.value.code == code


def test_a_wait_for_approval_is_said_and_the_answer_can_be_fetched_after_it(ask, model, runs):
    model.script(call("transfer_to_refunds"), Say("One moment.", calls=[("refund", {"cents": 5})]))
    waiting = ask("desk")
    again = {"extra_headers": {"Idempotency-Key": waiting.id}}
    notice = f"[Not finished: run {waiting.id} waits for a person's approval.]"
    assert (
        text_of(waiting) == text_of(ask("desk", stream=True, **again)) == f"One moment.\n\n{notice}"
    )

    model.script(Say("Done."))
    [request], [run] = waiting.orchestrator["requests"], runs()
    run.approve(request["id"])
    done = ask("desk", **again)

    assert (waiting.orchestrator["status"], done.orchestrator["status"]) == ("waiting", "completed")
    assert text_of(done) == "One moment.\n\nDone."


def test_a_handoff_to_the_user_leaves_no_request_open_and_a_workflows_question_does(
    ask, model, runs
):
    model.script(Say("Which order?", calls=[("transfer_to_user", {})]))

    assert text_of(ask("desk")) == "Which order?"
    assert text_of(ask("form", extra_body={"inputs": {"gate": ""}})).startswith("How much?\n\n[Not")
    assert [run.wait(60).status for run in runs()] == ["waiting", "completed"]
