"""orchestrator, embedded.

threads  `client.run`, with a thread for each run if there are several
async    `client.run_async`
"""

import asyncio
import os
import sys

from benchmarks.contestants import protocol
from benchmarks.contestants.agents import clerk
from orchestrator import Agent, Client, Swarm

client = Client(database_url=os.environ[protocol.DATABASE_VARIABLE])
agent = Agent(
    "clerk", instructions=clerk.INSTRUCTIONS, tools=[clerk.lookup], max_iterations=clerk.MOST_ROUNDS
)
desk = Swarm("desk", agents=[agent], model=f"openai:{clerk.MODEL}")


def ask_all(runs: int, task: str) -> list[str]:
    def ask() -> str:
        return str(client.run(desk, task).output)

    return protocol.on_a_thread_each(runs, ask) if runs > 1 else [ask()]


async def ask_async(task: str) -> str:
    return str((await client.run_async(desk, task)).output)


if __name__ == "__main__":
    if sys.argv[1] == "async":
        clerk.serve_on(asyncio.Runner(), ask_async)
    else:
        clerk.serve(ask_all)
