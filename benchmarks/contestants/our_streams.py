"""orchestrator's streams: how long a token takes to reach a reader, and what idle readers cost."""

import asyncio
import contextlib
import os
import resource
import socket
import time

from redis import Redis

from benchmarks.contestants import our_teams, protocol
from benchmarks.contestants.ours import Ours
from orchestrator import Agent, Client, GroupChat, Model, Run
from orchestrator.engine.transport.redis_sign import CHANNELS


async def _delays(run: Run) -> list[float]:
    text, delays = "", list[float]()
    async for event in run.stream_async():
        if event.type == "message:delta":
            now, delta = time.monotonic(), event.data.describe()
            text += delta
            delays += (now - float(token) for token in delta.split())
    if text.strip() != str((await run.wait_async()).output).strip():
        raise ValueError(f"run {run.id} streamed other text than it stored")
    return delays


def token_delays(client: Client, url: str, streams: int, tokens: int, rate: int) -> list[float]:
    """The seconds from the model's server, through a worker, to a reader in this process."""
    model = Model(f"openai:{streams}-{tokens}-{rate}", base_url=url)
    chat = GroupChat("streaming", agents=[Agent("ann")], model=model, max_rounds=1)

    async def read_all() -> list[list[float]]:
        runs = [await client.submit_async(chat, "Go") for _ in range(streams)]
        return await asyncio.gather(*map(_delays, runs))

    return [delay for delays in asyncio.run(read_all()) for delay in delays]


class IdleReaders:
    """HTTP readers, each of a run of its own that starts tomorrow."""

    def __init__(self, client: Client) -> None:
        self._client, self._opened = client, contextlib.ExitStack()

    def open(self, port: int, token: str, count: int) -> None:
        for _ in range(count):
            run = self._client.submit(our_teams.brief_chat(1), "Go", start_at="1d")
            reader = self._opened.enter_context(socket.create_connection(("127.0.0.1", port), 60))
            head = f"Host: 127.0.0.1:{port}\r\nAuthorization: Bearer {token}"
            reader.sendall(f"GET /api/runs/{run.id}/events HTTP/1.1\r\n{head}\r\n\r\n".encode())
            with reader.makefile() as lines:
                if not any("run:started" in line for line in lines):
                    raise ValueError("a reader got no event")


def subscriptions() -> int:
    """All but the one by which each worker shows that it is alive."""
    with Redis.from_url(os.environ[protocol.BROKER_VARIABLE]) as redis:
        clients, signs = redis.client_list("pubsub"), redis.pubsub_channels(f"{CHANNELS}*")
        assert isinstance(clients, list) and isinstance(signs, list)
        return sum(int(each["sub"]) + int(each["psub"]) for each in clients) - len(signs)


def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    ours = Ours(os.environ[protocol.DATABASE_VARIABLE], os.environ[protocol.BROKER_VARIABLE])
    protocol.serve(
        ours.chats,
        token_delays=lambda *options: token_delays(ours.client, *options),
        broker_url=lambda: os.environ[protocol.BROKER_VARIABLE],
        open_readers=IdleReaders(ours.client).open,
        subscriptions=subscriptions,
    )


if __name__ == "__main__":
    main()
