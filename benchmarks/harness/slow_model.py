"""A server whose model `wait-N` answers after N seconds."""

import asyncio
import sys

from benchmarks.contestants import turns
from benchmarks.harness import completions


async def answer(request: completions.Data) -> completions.Data:
    await asyncio.sleep(float(request["model"].removeprefix("wait-")))
    return {"content": turns.reply(0)}


if __name__ == "__main__":
    asyncio.run(completions.serve(answer, int(sys.argv[1])))
