"""LangChain's agent on LangGraph, which checkpoints each step to PostgreSQL before the next."""

import asyncio
import os
import uuid
from functools import partial
from typing import Any

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from benchmarks.contestants import protocol
from benchmarks.contestants.agents import clerk


async def make_agent() -> Any:
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    url = os.environ[protocol.DATABASE_VARIABLE]
    pool = AsyncConnectionPool(url, open=False, max_size=10, timeout=600, kwargs=options)
    await pool.open()
    saver = AsyncPostgresSaver(pool)
    await saver.setup()
    model = ChatOpenAI(model=clerk.MODEL)
    return create_agent(model, [clerk.lookup], system_prompt=clerk.INSTRUCTIONS, checkpointer=saver)


async def ask(agent: Any, task: str) -> str:
    config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": clerk.MOST_ROUNDS}
    state = await agent.ainvoke({"messages": [("user", task)]}, config, durability="sync")
    return str(state["messages"][-1].content)


if __name__ == "__main__":
    loop = asyncio.Runner()
    clerk.serve_on(loop, partial(ask, loop.run(make_agent())))
