from pathlib import Path

from orchestrator import load_team
from tests.agents.frameworks import desk


def test_an_agent_killed_in_its_second_tool_call_repeats_only_that_call(cluster, shell, trace):
    workers = shell.workers(2, desk.__name__)
    trace.hold("second")
    run = cluster.submit(desk.office, inputs=trace.inputs)
    cut_off = trace.reached("second")

    next(worker for worker in workers if worker.pid == cut_off["pid"]).kill()
    trace.release("second")
    result = run.wait(timeout=60)

    assert (result.output, result.usage.model_calls) == ("Both done", 3)
    assert trace.order == ["first", "second", "second"]
    assert trace.notes()[-1]["pid"] != cut_off["pid"]
    assert [(e.data.kind, e.data.name) for e in run.events(types="call:repeated")] == [
        ("tool", "act")
    ]

    # The worker that is left finds tools by their names, for a team that it has never seen.
    Path("team.yaml").write_text(f"""
        kind: crew
        name: unseen
        agents:
          a:
            policy: {desk.__name__}:use_both
            tools: ["{desk.__name__}:double", "{desk.__name__}:guarded_double"]
        tasks: {{job: {{description: Count, agent: a, tools: [double]}}}}
    """)
    assert cluster.submit(load_team("team.yaml")).wait(60).output == "12"
    assert cluster.submit(desk.calls_theirs).wait(60).output == 42
