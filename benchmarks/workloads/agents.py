"""One agent with one tool, on a model over HTTP. A round is a model call and its tool call."""

from functools import partial

from benchmarks.harness import roster
from benchmarks.harness.player import Player, Setup
from benchmarks.harness.workload import Sample, Target, Workload, entry, fresh_entry

CPU, _OVER_IDEAL, _MEMORY = "CPU ms a round", "÷ the ideal time", "peak MB"
_ROUNDS_A_SAMPLE = 120
_OURS, _LANGGRAPH = roster.OUR_AGENT.name, roster.LANGGRAPH_AGENT.name
_STACKS = (roster.OUR_AGENT, roster.LANGGRAPH_AGENT, roster.PYDANTIC_AI_AGENT, roster.BARE_AGENT)
_ONE_RUN = Setup(warm_up_runs=1)


def round_costs(rounds: int, player: Player, total: int = _ROUNDS_A_SAMPLE) -> Sample:
    player.ask("one_by_one", 1, rounds)  # connections may have closed while the others played
    before = player.stage.server_totals()
    cpu_seconds, seconds = player.ask("one_by_one", total // rounds, rounds)
    after = player.stage.server_totals()
    return {
        CPU: cpu_seconds * 1000 / total,
        "ms a round": seconds * 1000 / total,
        "PostgreSQL CPU ms a round": (after.cpu_seconds - before.cpu_seconds) * 1000 / total,
        "write commits a round": (after.commits - before.commits) / total,
    }


def at_once(player: Player) -> Sample:
    runs, rounds, wait = 500, 3, 5
    seconds = player.play(runs, rounds, wait)
    return {_OVER_IDEAL: seconds / (rounds * wait), _MEMORY: max(player.peak_megabytes())}


def _runs_of(rounds: int, name: str, bound: float) -> Workload:
    measure = partial(round_costs, rounds)
    return Workload(
        name,
        f"An agent's runs of {rounds} rounds on an instant model, one after another",
        [entry(stack, measure, setup=_ONE_RUN, prepare=measure) for stack in _STACKS],
        [Target(_OURS, CPU, "at most", bound, [_LANGGRAPH])],
        ratios_to=[_LANGGRAPH],
    )


SHORT_RUNS = _runs_of(3, "agent-short", 1)
LONG_RUNS = _runs_of(20, "agent-long", 0.75)
AT_ONCE = Workload(
    "agent-at-once",
    "500 runs at once of an agent's 3 rounds, on a model that takes 5 s",
    [
        fresh_entry(stack, at_once, most_rounds, setup=_ONE_RUN)
        for stack, most_rounds in (
            (roster.OUR_AGENT, 2),
            (roster.LANGGRAPH_AGENT, 2),
            (roster.OUR_ASYNC_AGENT, 1),
            (roster.PYDANTIC_AI_AGENT, 1),
            (roster.BARE_AGENT, 1),
        )
    ],
    [
        Target(_OURS, _OVER_IDEAL, "at most", 0.9, [_LANGGRAPH]),
        Target(_OURS, _MEMORY, "at most", 1.1, [_LANGGRAPH]),
    ],
    ratios_to=[_LANGGRAPH],
)
