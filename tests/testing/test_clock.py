"""The test client's clock, and workflows that sleep and wait."""

import asyncio
from datetime import timedelta

import pytest

from orchestrator import Agent, WaitTimeout, workflow
from orchestrator.testing import Crashed, IsolatedClient, ScriptedModel
from tests.support.waiters import echo, nap, payment

pytestmark = pytest.mark.isolated_client


def test_a_sleep_of_days_passes_at_once_however_the_run_is_waited_for(client):
    result = client.submit(nap).wait(60)

    assert result.output == "rested"
    assert timedelta(days=3) <= result.ended_at - result.created_at < timedelta(days=3, minutes=1)
    assert client.run(nap).output == "rested"
    assert asyncio.run(client.submit(nap).wait_async(60)).output == "rested"
    assert list(client.stream(nap))[-1].type == "run:completed"


def test_a_wait_for_a_signal_times_out_only_when_the_test_moves_the_clock(client):
    run = client.submit(payment, inputs={"timeout": "7d"})
    assert run.wait(60).status == "waiting"
    client.advance("6d")
    assert run.wait(60).status == "waiting"

    client.advance("1d")

    assert run.wait(60).output == ["late"]


def test_a_sleep_is_not_skipped_while_a_person_could_still_answer(client):
    @workflow
    async def race(ctx):
        asked, slept = ctx.ask("user", "Now?"), ctx.sleep("1d")
        await asyncio.wait([asked, slept], return_when=asyncio.FIRST_COMPLETED)
        return asked.result() if asked.done() else "too late"

    run = client.submit(race)
    run.answer(run.wait(60).requests[0].id, "now")

    assert run.wait(60).output == "now"


def test_an_endless_loop_of_sleeps_honours_the_timeout(client):
    @workflow
    def forever(ctx):
        while True:
            ctx.sleep("1d")

    run = client.submit(forever)

    with pytest.raises(WaitTimeout):
        run.wait(0.5)
    assert run.status == "running"


def test_a_crash_after_a_sleep_does_not_sleep_again(client):
    @workflow
    def late(ctx):
        ctx.sleep("3d")
        return ctx.call(echo, "up")

    client.crash("before", "tool:echo")
    run = client.submit(late)
    with pytest.raises(Crashed):
        run.wait(60)

    assert run.wait(60).output == "up"
    assert len(list(run.events(types="wait:started"))) == 1


def test_an_agent_that_no_definition_lists_can_be_scripted_and_is_verified():
    def counting(model):
        @workflow
        def count(ctx) -> int:
            return ctx.ask(Agent("counter", model=model), "How many?", output_type=int)

        return count

    with IsolatedClient() as client:
        assert client.run(counting(ScriptedModel(3))).output == 3
        assert client.run(counting("openai:real").with_model(ScriptedModel(4))).output == 4
    with pytest.raises(AssertionError, match="never asked"), IsolatedClient() as client:
        client.run(counting(ScriptedModel(3, 4)))
