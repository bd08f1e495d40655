"""A scripted model behind the three real wire formats. It rejects what hosted providers reject."""

import json
import re
import select
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)
    """(name, arguments) pairs. Arguments given as text are sent as they are."""
    cut_off: bool = False
    breaks_off: bool = False
    then_fails: str | None = None
    """The type of an error event that ends its stream."""
    refusal: str | None = None
    call_id: str | None = None
    signature: str | None = None
    reason: str | None = None
    """The finish reason, stop reason or status, in place of the right one."""
    read: int = INPUT_TOKENS
    wrote: int = OUTPUT_TOKENS
    """With `read`, the tokens that Chat Completions reports."""
    pace: object = lambda sent: None
    """It is called before each event of a stream, with the number that were sent."""


def call(name, /, **arguments):
    return Say(calls=[(name, arguments)])


@dataclass
class Fail:
    status: int
    message: str = "scripted failure"
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """A body as it is given, whatever was asked for."""

    body: object
    status: int = 200
    content_type: str = "application/json"


class Drop:
    """Close the connection without answering."""


class Hang:
    """Never answer."""

    def __init__(self):
        self.reached = threading.Event()
        self.abandoned = threading.Event()


@dataclass
class Request:
    """A request in one shape, whatever its format."""

    path: str
    body: dict
    key: str
    headers: dict = field(default_factory=dict)
    system: str = ""
    turns: list = field(default_factory=list)
    """(role, text, ids of the calls made or answered)"""
    tools: dict = field(default_factory=dict)

    @property
    def last(self):
        return self.turns[-1][1]

    @property
    def asks_for_a_summary(self):
        return self.system.startswith("You write a summary that will replace")

    @property
    def results(self):
        return [text for role, text, _ in self.turns if role == "tool"]


class Provider:
    def __init__(self):
        self.requests = []
        self.problems = []
        self.embedder = None
        self.embedders_down = set()
        self.embedding_keys = []
        self.loaded = None
        """What it answers at Ollama's /api/ps."""
        self.refuses_summaries = False
        """Whether requests for a summary fail, unscripted and unlisted, so prompts are trimmed."""
        self._replies = []
        self._answer = None
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *replies):
        """Each request takes the next reply. One too many, or one left over, fails the test."""
        self._replies += replies

    def answer_with(self, function):
        self._answer = function

    def embed(self, body):
        [text] = body["input"]
        data = [{"object": "embedding", "index": 0, "embedding": self.embedder(text)}]
        usage = {"prompt_tokens": INPUT_TOKENS, "total_tokens": INPUT_TOKENS}
        return {"object": "list", "model": body["model"], "data": data, "usage": usage}

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        assert not self.problems, self.problems
        assert not self._replies, "some scripted replies were never asked for"

    def reply_to(self, request):
        try:
            _READERS[request.path](request)
            _check(request)
            if self.refuses_summaries and request.asks_for_a_summary:
                return Fail(400, "no summaries")
            with self._lock:
                self.requests.append(request)
                assert self._replies or self._answer, f"unexpected request: {request.turns}"
                reply = self._replies.pop(0) if self._replies else self._answer
            reply = reply(request) if callable(reply) else reply
        except (AssertionError, KeyError, ValueError) as error:
            self.problems.append(repr(error))
            return Fail(400, repr(error))
        return Say(reply) if isinstance(reply, str) else reply


def _check(request):
    roles = [role for role, _, _ in request.turns]
    assert roles[0] == "user", "the first turn must be the user's"
    assert roles[-1] != "assistant", "the last turn must be the user's or a tool's"
    unanswered, seen, previous = [], set(), None
    for role, text, ids in request.turns:
        assert role == "tool" or role != previous, f"two {role} turns in a row"
        assert text.strip() or (role == "assistant" and ids), "empty text"
        if role == "tool":
            assert unanswered and ids == [unanswered.pop(0)], "a result with no call before it"
        else:
            assert not unanswered, "a call with no result"
            assert all(ids) and len(seen | set(ids)) == len(seen) + len(ids), "bad call ids"
            unanswered, seen = list(ids), seen | set(ids)
        previous = role
    assert not unanswered, "a call with no result"
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in request.tools)


def _text(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def _check_call(name, arguments):
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), "bad tool name in the history"
    assert isinstance(json.loads(arguments), dict), "arguments must be a JSON object"


def _read_chat(request):
    request.tools = {t["function"]["name"]: t["function"] for t in request.body.get("tools", ())}
    for index, message in enumerate(request.body["messages"]):
        assert "name" not in message
        role, text = message["role"], _text(message.get("content"))
        if role in ("system", "developer"):
            assert index == 0, "a system message must come first"
            request.system = text
        elif role == "tool":
            request.turns.append((role, text, [message["tool_call_id"]]))
        else:
            for made in message.get("tool_calls", ()):
                _check_call(**made["function"])
            request.turns.append((role, text, [c["id"] for c in message.get("tool_calls", ())]))


def _read_responses(request):
    request.tools = {tool["name"]: tool for tool in request.body.get("tools", ())}
    request.system = request.body.get("instructions") or ""
    for item in request.body["input"]:
        if item.get("type") == "function_call":
            _check_call(item["name"], item["arguments"])
            if request.turns[-1][0] != "assistant":
                request.turns.append(("assistant", "", []))
            request.turns[-1][2].append(item["call_id"])
        elif item.get("type") == "function_call_output":
            request.turns.append(("tool", _text(item["output"]), [item["call_id"]]))
        elif item.get("role") in ("system", "developer"):
            request.system = _text(item["content"])
        elif item.get("type") == "reasoning":
            assert item.get("encrypted_content"), "what is not stored can't be sent by its id"
        else:
            request.turns.append((item["role"], _text(item["content"]), []))


def _read_anthropic(request):
    assert request.body["max_tokens"] > 0
    request.tools = {tool["name"]: tool for tool in request.body.get("tools", ())}
    request.system = _text(request.body.get("system"))
    for message in request.body["messages"]:
        blocks = message["content"]
        blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
        results = [block for block in blocks if block["type"] == "tool_result"]
        assert blocks[: len(results)] == results, "tool results must come first"
        request.turns += [("tool", _text(r["content"]), [r["tool_use_id"]]) for r in results]
        if rest := blocks[len(results) :]:
            ids = [block["id"] for block in rest if block["type"] == "tool_use"]
            request.turns.append((message["role"], _text(rest), ids))


def _calls(say):
    for name, arguments in say.calls:
        made_up = f"call_{uuid.uuid4().hex[:12]}"
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        yield made_up if say.call_id is None else say.call_id, name, text


def _write_chat(say, model):
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, name, arguments in _calls(say)
    ]
    if say.signature:  # as Gemini gives it
        calls[0]["extra_content"] = {"google": {"thought_signature": say.signature}}
    message = {"role": "assistant", "content": say.text or None, "refusal": say.refusal}
    finish = say.reason or ("length" if say.cut_off else "tool_calls" if calls else "stop")
    usage = {"prompt_tokens": say.read, "completion_tokens": say.wrote}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [
            {
                "index": 0,
                "finish_reason": finish,
                "message": message | {"tool_calls": calls or None},
            }
        ],
        "usage": usage | {"total_tokens": say.read + say.wrote},
    }


def _write_responses(say, model):
    output = []
    if say.signature:
        output.append({"type": "reasoning", "id": "rs_1", "summary": []})
        output[0]["encrypted_content"] = say.signature
    if say.text or say.refusal:
        part = {"type": "output_text", "text": say.text, "annotations": []}
        part = {"type": "refusal", "refusal": say.refusal} if say.refusal else part
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        output.append(message | {"content": [part]})
    for id, name, arguments in _calls(say):
        made = {"type": "function_call", "id": f"fc_{uuid.uuid4().hex}", "call_id": id}
        output.append(made | {"name": name, "arguments": arguments})
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": model,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "status": say.reason or ("incomplete" if say.cut_off else "completed"),
        "incomplete_details": {"reason": "max_output_tokens"} if say.cut_off else None,
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def _write_anthropic(say, model):
    content = []
    if say.signature:
        content.append({"type": "thinking", "thinking": "Hmm.", "signature": say.signature})
    if say.text:
        content.append({"type": "text", "text": say.text})
    for id, name, arguments in _calls(say):
        content.append({"type": "tool_use", "id": id, "name": name, "input": json.loads(arguments)})
    stop = say.reason or ("max_tokens" if say.cut_off else "tool_use" if say.calls else "end_turn")
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "refusal" if say.refusal else stop,
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }


def _stream_anthropic(message):
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 0}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        delta = None
        if block["type"] == "text":
            block, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        elif block["type"] == "tool_use":
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            block = block | {"input": {}}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        if delta:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"]}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}


def _words(text):
    return re.findall(r"\s*\S+", text or "")


def _stream_chat(completion):
    [choice] = completion["choices"]
    head = completion | {"object": "chat.completion.chunk", "usage": None}
    deltas = [{"content": word} for word in _words(choice["message"]["content"])]
    calls = enumerate(choice["message"]["tool_calls"] or ())
    deltas += [{"tool_calls": [made | {"index": index}]} for index, made in calls]
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta | {"role": "assistant"}}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield head | {"choices": [], "usage": completion["usage"]}


def _stream_responses(response):
    yield {
        "type": "response.created",
        "response": response | {"output": [], "usage": None, "status": "in_progress"},
    }
    for index, item in enumerate(response["output"]):
        at = {"output_index": index}
        is_message = item["type"] == "message"
        yield at | {
            "type": "response.output_item.added",
            "item": item | ({"content": []} if is_message else {}),
        }
        for word in _words(item["content"][0]["text"]) if is_message else ():
            part = {"item_id": item["id"], "content_index": 0, "delta": word, "logprobs": []}
            yield at | part | {"type": "response.output_text.delta"}
        yield at | {"type": "response.output_item.done", "item": item}
    ending = response["status"] if response["status"] in ("incomplete", "failed") else "completed"
    yield {"type": f"response.{ending}", "response": response}


def _event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


_PATHS = ("/v1/chat/completions", "/v1/responses", "/v1/messages")
_STREAMERS = dict(zip(_PATHS, (_stream_chat, _stream_responses, _stream_anthropic), strict=True))
_READERS = dict(zip(_PATHS, (_read_chat, _read_responses, _read_anthropic), strict=True))
_WRITERS = dict(zip(_PATHS, (_write_chat, _write_responses, _write_anthropic), strict=True))


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False

    def handle_error(self, request, client_address):
        pass  # tests kill clients on purpose


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        loaded = self.server.provider.loaded
        self._send(200 if loaded and self.path == "/api/ps" else 404, {"models": loaded}, {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key = self.headers["x-api-key"] or self.headers["Authorization"].removeprefix("Bearer ")
        path = self.path.partition("?")[0].removeprefix("/openai")
        request = Request(path, body, key, dict(self.headers))
        if request.path == "/v1/embeddings":
            self.server.provider.embedding_keys.append(key)
            is_down = body["model"] in self.server.provider.embedders_down
            self._send(*((503, {}) if is_down else (200, self.server.provider.embed(body))), {})
            return
        reply = self.server.provider.reply_to(request)
        if isinstance(reply, Hang):
            reply.reached.set()
            select.select([self.connection], [], [], 120)
            reply.abandoned.set()
        elif isinstance(reply, Fail):
            error = {"message": reply.message, "code": reply.code, "type": reply.code or "error"}
            self._send(reply.status, {"type": "error", "error": error}, reply.headers)
        elif isinstance(reply, Raw):
            self._send(reply.status, reply.body, {"Content-Type": reply.content_type})
        elif isinstance(reply, Say):
            answer = _WRITERS[request.path](reply, body["model"])
            if body.get("stream"):
                events = list(_STREAMERS[request.path](answer))[: 3 if reply.breaks_off else None]
                if reply.then_fails:
                    events.append(
                        {"type": "error", "error": {"type": reply.then_fails, "message": "oh"}}
                    )
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
                for sent, event in enumerate(events):
                    reply.pace(sent)
                    self.wfile.write(_event(event).encode())
            else:
                self._send(200, answer, {})

    def _send(self, status, data, headers):
        payload = (data if isinstance(data, str) else json.dumps(data)).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *args):
        pass
