"""pydantic-ai's own suite for durable engines, on the path that a user's agent takes."""

import asyncio
from dataclasses import dataclass, field

import pytest
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from orchestrator import Agent, GroupChat
from orchestrator.agents.frameworks.durability import Durability
from orchestrator.store import calls
from orchestrator.testing import Crashed, IsolatedClient
from orchestrator.testing.isolated import _Crash


@dataclass
class Witness(AbstractCapability):
    """The suite builds each agent with the engine's capability. Ours is added to each of its runs,
    as for any user's agent, so this takes that place, and only notes what the agent answered."""

    outputs: list = field(default_factory=list)
    engine_spec = Durability.engine_spec

    async def after_run(self, ctx, *, result):
        self.outputs.append(result.output)
        return result


class Engine:
    """A first run dies when its agent has answered, so that a recovery replays the whole record."""

    name = "orchestrator"

    def __init__(self, client):
        self.client, self.outputs, self.team, self.prompt = client, [], None, None

    def durability(self):
        return Witness(self.outputs)

    async def run(self, agent, prompt):
        self.team = GroupChat("suite", agents=[Agent("theirs", policy=agent)], max_rounds=1)
        self.prompt = prompt
        await self.until_it_dies("whole", _Crash("after", "step", "theirs", 1))
        return self.record("whole", self.outputs[-1])

    async def recover(self, run, *, after=None):
        run_id = run.id
        if after is not None:
            kinds = [unit.partition(" ")[0] for unit in run.units[: after + 1]]
            run_id, crash = "cut", _Crash("before", kinds[-1], "", kinds.count(kinds[-1]))
            await self.until_it_dies(run_id, crash)
        result = await asyncio.to_thread(self.client.get(run_id).wait, 60)
        assert result.status == "completed", result.error
        return self.record(run_id, result.messages[-1].content)

    async def until_it_dies(self, run_id, crash):
        self.client._backend.planned = crash  # `crash()` knows no operation of a capability
        with pytest.raises(Crashed):
            ended = await asyncio.to_thread(self.client.run, self.team, self.prompt, run_id=run_id)
            pytest.fail(f"it ended before its crash: {ended.error}")

    def record(self, run_id, output):
        rows = self.client._backend.query(lambda tx: calls.of_run(tx, run_id))
        ended = sorted((row for row in rows if row.outcome), key=lambda row: row.turn)
        units = [f"{row.kind} {row.name}" for row in ended if not row.failed]
        return EngineRun(run_id, output, units, failed=[row.name for row in ended if row.failed])


class TestConformance(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def engine(self):
        with IsolatedClient() as client:
            yield Engine(client)
