"""A server whose model obeys the task `N rounds of S s`: it calls `lookup`, and at last answers."""

import asyncio
import json
import re
import sys

from benchmarks.contestants import turns
from benchmarks.harness import completions


async def answer(request: completions.Data) -> completions.Data:
    messages = request["messages"]
    task = next(message["content"] for message in messages if message["role"] == "user")
    [(rounds, wait)] = re.findall(r"(\d+) rounds of (\S+) s", task)
    done = turns.checked_length(each["content"] for each in messages if each["role"] == "tool")
    await asyncio.sleep(float(wait))
    if done + 1 == int(rounds):
        return {"content": turns.reply(done)}
    function = {"name": "lookup", "arguments": json.dumps({"key": str(done)})}
    call = {"id": f"call_{done}", "type": "function", "function": function}
    return {"content": None, "tool_calls": [call]}


if __name__ == "__main__":
    asyncio.run(completions.serve(answer, int(sys.argv[1])))
