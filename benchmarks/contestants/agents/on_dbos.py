"""A pydantic-ai agent in a DBOS workflow, where each model call and tool call is a stored step."""

import asyncio
import os

from dbos import DBOS
from pydantic_ai import Agent
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.usage import UsageLimits

from benchmarks.contestants import protocol
from benchmarks.contestants.agents import clerk


@DBOS.step()
async def lookup(key: str) -> str:
    """Look a record up."""
    return await asyncio.to_thread(clerk.lookup, key)  # as the others run a plain function


agent = Agent(
    OpenAIChatModel(clerk.MODEL),
    name="clerk",
    instructions=clerk.INSTRUCTIONS,
    tools=[lookup],
    capabilities=[DBOSDurability()],
)


@DBOS.workflow()
async def ask(task: str) -> str:
    result = await agent.run(task, usage_limits=UsageLimits(request_limit=clerk.MOST_ROUNDS))
    return result.output


if __name__ == "__main__":
    url = os.environ[protocol.DATABASE_VARIABLE]
    DBOS(config={"name": "bench", "system_database_url": url, "enable_otlp": False})
    try:
        DBOS.launch()
        clerk.serve_on(asyncio.Runner(), ask)
    finally:
        DBOS.destroy()  # or its threads would keep a failed process alive
