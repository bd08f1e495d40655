"""A front end of AG-UI, on its makers' types. It fails on whatever their rules forbid."""

import contextlib
import itertools
import json

import httpx
from ag_ui import core
from pydantic import BaseModel, TypeAdapter

from tests.console.site import TOKEN

_EVENT = TypeAdapter(core.Event)
_ids = map("id-{}".format, itertools.count())


def _has_only_known_fields(value):
    if isinstance(value, BaseModel):
        return not value.model_extra and all(_has_only_known_fields(v) for _, v in value)
    return not isinstance(value, list) or all(map(_has_only_known_fields, value))


class Window:
    def __init__(self, server, team, thread, tenant=None):
        self.url, self.thread = f"{server.url}/api/agui/{team}", thread
        self.headers = {"Authorization": f"Bearer {TOKEN}"}
        self.headers |= {"Orchestrator-Tenant": tenant} if tenant else {}
        self.messages, self.state, self.events, self.interrupts = [], {}, [], []

    @property
    def said(self):
        """Each message in brief."""

        def brief(message):
            calls = getattr(message, "tool_calls", None) or ()
            made = (f"{each.function.name} {each.function.arguments}" for each in calls)
            return f"{message.role}: {message.content or ' '.join(made)}"

        return list(map(brief, self.messages))

    def type(self, content):
        self.messages.append(core.UserMessage(id=next(_ids), content=content))

    def say(self, content, **more):
        self.type(content)
        return self.run(**more)

    def reply(self, payload=None, status="resolved", **more):
        entries = [
            core.ResumeEntry(interrupt_id=each.id, status=status, payload=payload)
            for each in self.interrupts
        ]
        return self.run(resume=entries, **more)

    def run(self, **more):
        """Return the last event."""
        *_, last = self.follow(**more)
        return last

    def body(self, run_id=None, **more):
        own = {"messages": self.messages, "state": self.state, "protocol_version": "1.0"}
        given = core.RunAgentInput(thread_id=self.thread, run_id=run_id or next(_ids), **own | more)
        return json.loads(given.model_dump_json(by_alias=True))

    @contextlib.contextmanager
    def post(self, body):
        options = {"timeout": 60, "trust_env": False, "verify": False, "headers": self.headers}
        with httpx.stream("POST", self.url, json=body, **options) as response:
            yield response

    def follow(self, **more):
        body, self.events, self._open = self.body(**more), [], set()
        with self.post(body) as response:
            assert response.headers["content-type"].startswith("text/event-stream"), response.read()
            for line in response.iter_lines():
                if line.startswith("data: "):
                    event = _EVENT.validate_json(line.removeprefix("data: "))
                    assert _has_only_known_fields(event), line
                    assert (event.type == "RUN_STARTED") == (not self.events)
                    assert not self.events or self.events[-1].type not in (
                        "RUN_FINISHED",
                        "RUN_ERROR",
                    )
                    self.events.append(event)
                    self._apply(event, body)
                    yield event
        assert self.events[-1].type in ("RUN_FINISHED", "RUN_ERROR")

    def _apply(self, event, body):
        held = {message.id: message for message in self.messages}
        calls = {c.id: c for m in self.messages for c in getattr(m, "tool_calls", None) or ()}
        match event.type:
            case "RUN_STARTED" | "RUN_FINISHED":
                assert (event.thread_id, event.run_id) == (body["threadId"], body["runId"])
                assert not self._open
                if event.type == "RUN_FINISHED":
                    self.interrupts = getattr(event.outcome, "interrupts", [])
                    assert all(each.tool_call_id in (None, *calls) for each in self.interrupts)
            case "TEXT_MESSAGE_START":
                assert event.message_id not in self._open
                self._open.add(event.message_id)
                new = core.AssistantMessage(id=event.message_id, name=event.name, content="")
                self.messages += [new] * (new.id not in held)
            case "TEXT_MESSAGE_CONTENT":
                assert event.message_id in self._open and event.delta
                held[event.message_id].content += event.delta
            case "TEXT_MESSAGE_END":
                self._open.remove(event.message_id)
            case "TOOL_CALL_START":
                assert event.tool_call_id not in calls
                self._open.add(event.tool_call_id)
                function = core.FunctionCall(name=event.tool_call_name, arguments="")
                call = core.ToolCall(id=event.tool_call_id, function=function)
                self.messages.append(
                    core.AssistantMessage(id=event.parent_message_id, tool_calls=[call])
                )
            case "TOOL_CALL_ARGS":
                calls[event.tool_call_id].function.arguments += event.delta
            case "TOOL_CALL_END":
                self._open.remove(event.tool_call_id)
            case "TOOL_CALL_RESULT":
                assert event.tool_call_id in calls and event.message_id not in held
                fields = {"tool_call_id": event.tool_call_id, "content": event.content}
                self.messages.append(core.ToolMessage(id=event.message_id, **fields))
            case "MESSAGES_SNAPSHOT":
                self.messages = list(event.messages)
            case "STATE_SNAPSHOT":
                self.state = event.snapshot
            case "STATE_DELTA":
                for step in event.delta:
                    key = step.path[1:].replace("~1", "/").replace("~0", "~")
                    if step.op == "remove":
                        del self.state[key]
                    else:
                        self.state[key] = step.value
