"""The benchmark's arithmetic, and that our own contestants still play. Nothing here is timed."""

import contextlib

import pytest
from openai import OpenAI

from benchmarks.contestants import protocol, turns
from benchmarks.harness import report, roster, rounds, slow_model, tool_model
from benchmarks.harness.environments import Environments, Unavailable
from benchmarks.harness.player import Setup, TurnStart, started
from benchmarks.harness.rounds import Outcome
from benchmarks.harness.stage import Stage, query
from benchmarks.harness.verdicts import judge
from benchmarks.harness.workload import Entry, Target, Workload
from benchmarks.workloads import (
    WORKLOADS,
    agents,
    growth,
    history,
    streams,
    tenants,
    trees,
    workflows,
)
from tests.support.servers import find_program


def outcome(*values, problem=None):
    return Outcome([{"ms": value} for value in values], problem)


OUTCOMES = {
    "ours": outcome(1, 2, 30),
    "quick": outcome(1),
    "slow": outcome(4, 4),
    "broken": outcome(9, problem="failed: it fell over"),
}


@pytest.mark.parametrize(
    ("relation", "bound", "against", "verdict"),
    [
        ("at most", 2, [], ("met", 2)),
        ("under", 2, [], ("MISSED", 2)),
        ("at most", 1, ["slow"], ("met", 0.5)),
        ("at most", 1, ["slow", "quick"], ("MISSED", 2)),
        ("at least", 1.2, ["slow", "quick"], ("MISSED", 0.5)),
        ("over", 1, ["quick"], ("met", 2)),
        ("at most", 1, ["slow", "broken"], ("not measured", None)),
        ("at most", 1, ["left out"], ("not measured", None)),
    ],
)
def test_a_target_is_judged_on_medians_against_the_best_rival(relation, bound, against, verdict):
    assert judge(Target("ours", "ms", relation, bound, against), OUTCOMES) == verdict


def test_a_table_has_medians_spread_ratios_and_failures():
    section = report.workload_section(Workload("w", "W", [], [], ["ours"]), OUTCOMES)

    assert "| ours | 3 | 2.00 (1.00 to 30.0) | 1.00 |" in section
    assert "| slow | 2 | 4.00 (4.00 to 4.00) | 2.00 |" in section
    assert "| broken | failed |  |  |" in section
    assert "- broken failed: it fell over" in section


def test_contestants_take_turns_and_one_that_fails_ends_only_itself():
    seen = []

    def entry(name, most_rounds=None, error=None):
        def sample():
            seen.append(name)
            if error:
                raise error
            return {"ms": 1}

        @contextlib.contextmanager
        def start(stage):
            yield sample
            seen.append(f"/{name}")

        return Entry(name, name, start, most_rounds)

    entries = [
        entry("a"),
        entry("b", 2),
        entry("c", error=OSError("no")),
        entry("d", error=Unavailable("why")),
    ]

    outcomes = rounds.measure(None, Workload("w", "W", entries, []), 3)

    assert " ".join(seen) == "a b c /c d /d b /b a a /a"
    assert [each.problem for each in outcomes.values()] == [
        None,
        None,
        "failed: no",
        "skipped: why",
    ]


def test_every_target_names_entries_of_its_workload():
    for workload in WORKLOADS:
        named = {label for target in workload.targets for label in (target.label, *target.against)}
        assert named | set(workload.ratios_to) <= {entry.label for entry in workload.entries}


def test_a_wrong_or_short_transcript_is_refused():
    with pytest.raises(ValueError, match="turn 1 of 2"):
        turns.checked_length([turns.reply(0), turns.reply(0)])
    with pytest.raises(ValueError, match="expected 2 transcripts of 3 turns"):
        protocol.timed(lambda *_: [3, 2])(2, 3, 0)


def test_a_turns_cost_is_the_median_gap_around_it():
    starts = [TurnStart(n, 1, n * (0.002 if n < 500 else 0.004)) for n in range(1000)]

    assert [growth.turn_ms_around(n, starts) for n in (100, 900)] == pytest.approx([2, 4])


@pytest.fixture
def stage(postgres, tmp_path):
    find_program("redis-server", "redis-server")
    return Stage(postgres, Environments(tmp_path), tmp_path)


@pytest.mark.parametrize("contestant", [roster.EMBEDDED, roster.CELERY], ids=lambda each: each.name)
def test_we_play_a_crew_and_chats_with_and_without_a_model(stage, contestant):
    with started(stage, contestant, Setup(logs_turns=True, warm_up_runs=2)) as player:
        player.ask("play_crew", 1, 3, 0)
        player.play(1, 4)

        assert [start.turn for start in player.turn_starts()] == [0, 1, 2, 3]
        with stage.model(slow_model, player.folder) as url:
            assert player.ask("play_on_model", url, 2, 2, 0) > 0


@pytest.mark.parametrize(
    "contestant", [roster.OUR_AGENT, roster.OUR_ASYNC_AGENT], ids=lambda each: each.name
)
def test_our_agent_makes_the_rounds_that_are_counted(stage, contestant):
    with started(stage, contestant, Setup(warm_up_runs=2)) as player:
        assert agents.CPU in agents.round_costs(4, player, total=8)

        counting = "SELECT kind, count(*) FROM orchestrator_calls GROUP BY kind ORDER BY kind"
        assert query(player.database_url, counting) == [("model", 6 + 4 + 8), ("tool", 4 + 3 + 6)]


def test_the_model_streams_what_it_would_answer_plainly(stage, tmp_path):
    task = [{"role": "user", "content": "2 rounds of 0 s"}]
    with stage.model(tool_model, tmp_path) as url, OpenAI(base_url=url, api_key="none") as sdk:
        plain = sdk.chat.completions.create(model="bench", messages=task)
        with sdk.chat.completions.stream(model="bench", messages=task) as stream:
            streamed = stream.get_final_completion()

    for completion in (plain, streamed):
        [call] = completion.choices[0].message.tool_calls
        assert (call.function.arguments, completion.usage.total_tokens) == ('{"key": "0"}', 750)


def test_each_shape_is_played_in_two_sizes_and_chats_side_by_side(stage):
    with started(stage, roster.OUR_GROWTH, Setup(warm_up_runs=1)) as player:
        for each in growth.SIZES.entries:
            assert min(growth.ten_times(each.label, 1, player).values()) > 0

        assert len(player.ask("side_by_side", 2, 3, 1)) == 6


def test_the_operations_work_on_copies_of_a_run(stage):
    with started(stage, roster.OUR_OPERATIONS, Setup(warm_up_runs=1)) as player:
        history.copy_run(player.database_url, player.ask("finish_brief_chat", 2), 60)

        assert list(history.operations(player)) == [t.metric for t in history.HISTORY.targets]
        counting = "SELECT count(DISTINCT run_id) FROM orchestrator_events"
        assert query(player.database_url, counting) == [(63,)]


def test_the_workflows_make_their_calls_once(stage):
    with started(stage, roster.OUR_WORKFLOWS, Setup(warm_up_runs=1)) as player:
        costs = [player.ask("journal_cpu_ms", style, 3) for style in ("sync", "async")]

        assert [len(phases) for phases in costs] == [2, 2]
        assert list(workflows.tool_round(True, player, seconds=0)) == ["s"]
        counting = "SELECT count(*) FROM orchestrator_calls WHERE kind = 'tool'"
        assert query(player.database_url, counting) == [(3 + 3 + 8,)]


def test_the_batches_run_and_are_cancelled(stage):
    with started(stage, roster.OUR_TREES, Setup(warm_up_runs=1)) as player:
        assert trees.cancel(3, player)["children left"] == 0
        assert trees.pace(player, width=2, wait=0.01)["s"] > 0
        counting = "SELECT status, count(*) FROM orchestrator_items GROUP BY status"
        assert ("completed", 2) in query(player.database_url, counting)


def test_picking_takes_from_a_backlog_that_keeps_its_size(stage):
    with started(stage, roster.OUR_BACKLOG, Setup(warm_up_runs=0)) as player:
        tenants.fill(3, 40, player)

        assert [len(tenants.pick(player)) for _ in range(2)] == [1, 1]


def test_tokens_are_timed_and_idle_readers_counted(stage):
    with started(stage, roster.OUR_STREAMS, Setup(warm_up_runs=0)) as player:
        assert len(streams.token_latency(player, streams=2, tokens=2)) == 3
        assert "subscriptions" in streams.idle_readers(player, readers=2, seconds=0.01)
