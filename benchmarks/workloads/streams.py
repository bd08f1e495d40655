"""Live text from workers, and many readers that have nothing to read."""

import secrets
import statistics
import sys
import time

from benchmarks.harness import roster, streaming_model
from benchmarks.harness.player import Player, Setup
from benchmarks.harness.processes import Child, family_cpu_seconds
from benchmarks.harness.workload import Sample, Target, Workload, entry, fresh_entry
from deploy.servers import free_port

_P95, _SUBSCRIPTIONS = "ms at the 95th percentile", "subscriptions"
_TOKENS_A_SECOND, _IDLE_SECONDS = 10, 5


def token_latency(player: Player, streams: int = 200, tokens: int = 100) -> Sample:
    with player.stage.model(streaming_model, player.folder) as url:
        delays = player.ask("token_delays", url, streams, tokens, _TOKENS_A_SECOND)
    if len(delays) != streams * tokens:
        raise ValueError(f"expected {streams * tokens} tokens, and got {len(delays)}")
    percentiles = statistics.quantiles([delay * 1000 for delay in delays], n=100)
    return {_P95: percentiles[94], "at the median": percentiles[49], "at the 99th": percentiles[98]}


def idle_readers(player: Player, readers: int = 1000, seconds: float = _IDLE_SECONDS) -> Sample:
    port, token = free_port(), secrets.token_hex(16)
    variables = {
        "ORCHESTRATOR_DATABASE_URL": player.database_url,
        "ORCHESTRATOR_BROKER_URL": player.ask("broker_url"),
        "ORCHESTRATOR_API_TOKEN": token,
    }
    command = [sys.executable, "-m", "orchestrator", "serve", "--port", str(port)]
    with Child(command, player.folder / "server.log", variables) as server:
        server.wait_until_it_logs("Console:")
        player.ask("open_readers", port, token, readers)
        before = family_cpu_seconds(server.process.pid)
        time.sleep(seconds)
        used = family_cpu_seconds(server.process.pid) - before
        return {
            _SUBSCRIPTIONS: player.ask("subscriptions"),
            "% of a core": 100 * used / seconds,
            "peak MB": server.peak_megabytes(),
        }


TOKENS = Workload(
    "tokens",
    "From the model, through one worker, to a reader: 200 streams of 10 tokens a second",
    [
        entry(
            roster.OUR_STREAMS,
            token_latency,
            3,
            setup=Setup(slots=200),
            prepare=lambda player: token_latency(player, 2, 2),  # it imports the provider's library
        )
    ],
    [Target(roster.OUR_STREAMS.name, _P95, "at most", 100)],
)
IDLE_READERS = Workload(
    "idle-readers",
    "1,000 HTTP readers in one server, each of a run in which nothing happens",
    [fresh_entry(roster.OUR_STREAMS, idle_readers, 1, setup=Setup())],
    [Target(roster.OUR_STREAMS.name, _SUBSCRIPTIONS, "at most", 1)],
)
