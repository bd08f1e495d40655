"""A parent lives as long as its children take, and so may outlive many workers."""

import pytest

from orchestrator import workflow
from orchestrator.engine.step.retries import MAX_LOSSES
from orchestrator.testing import Crashed
from tests.children.teams import asker


@workflow
def interview(ctx) -> list:
    return [ctx.run(asker, inputs={"name": str(n)}).output for n in range(MAX_LOSSES)]


def test_a_childs_end_is_progress_that_clears_its_parents_losses(clocked):
    run = clocked.submit(interview)

    for number in range(MAX_LOSSES):
        [request] = run.wait().requests
        clocked.crash("before", "step:interview")
        run.answer(request.id, f"answer {number}")
        with pytest.raises(Crashed):
            run.wait()

    assert run.wait().output == [f"answer {number}" for number in range(MAX_LOSSES)]
