"""The floor for a round: a loop on the OpenAI SDK, with nothing durable."""

import asyncio
import json
from typing import Any

from openai import AsyncOpenAI

from benchmarks.contestants.agents import clerk

_SCHEMA = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
_TOOLS: Any = [{"type": "function", "function": {"name": "lookup", "parameters": _SCHEMA}}]

completions = AsyncOpenAI().chat.completions


async def ask(task: str) -> str:
    messages: list[Any] = [
        {"role": "system", "content": clerk.INSTRUCTIONS},
        {"role": "user", "content": task},
    ]
    while True:
        completion = await completions.create(model=clerk.MODEL, messages=messages, tools=_TOOLS)
        reply = completion.choices[0].message.model_dump(exclude_none=True)
        if not reply.get("tool_calls"):
            return str(reply["content"])
        messages.append(reply)
        for call in reply["tool_calls"]:
            arguments = json.loads(call["function"]["arguments"])
            result = await asyncio.to_thread(clerk.lookup, **arguments)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


if __name__ == "__main__":
    clerk.serve_on(asyncio.Runner(), ask)
