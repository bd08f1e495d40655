"""Playing one step: restore both objects, call `step`, and checkpoint them."""

import random
from functools import partial
from typing import Any

from orchestrator.agents.asks import ask_agent
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.context import site_for
from orchestrator.agents.functions import call_function
from orchestrator.core import jsontext
from orchestrator.core.definitions import placeholders, stored
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.instances import Instance, fields_of
from orchestrator.core.events import Fact, start_of
from orchestrator.core.messages import USER, Message, files_of
from orchestrator.core.step import Step
from orchestrator.core.transcript import MessageReceived, transcript
from orchestrator.teams.arena.definition import Arena
from orchestrator.teams.arena.events import ArenaStepped, PlayStep
from orchestrator.teams.arena.parts import Environment, Orchestrator


def perform(arena: Arena, job: PlayStep, step: Step) -> list[Fact]:
    if not any(agent.available for agent in arena.agents):  # an amendment came between
        return [ArenaStepped(number=job.number - 1, saved={})]
    parts = {_key(part): part for part in (arena.orchestrator, arena.environment)}
    before = {key: _last_saved(step, key) for key in parts}
    objects = {key: part.make(step.resolve, before[key]) for key, part in parts.items()}
    orchestrator: Orchestrator
    environment: Environment
    orchestrator, environment = objects.values()

    said, start = transcript(step.log), start_of(step.log)
    names = tuple(agent.name for agent in arena.agents)
    site = site_for(
        step, arena, Agent(job.agent), round=job.number, message_count=len(said), participants=names
    )
    agents = [agent.filled(start.inputs) for agent in arena.agents if agent.available]
    rng = random.Random(f"{start.seed}/{job.number}")
    environment.__orchestrator_attach__(said)
    orchestrator.__orchestrator_attach__(environment, rng, partial(_act, site, environment, agents))
    done = environment.is_terminal() or call_function(site, orchestrator.step, agents)
    after = {key: fields_of(instance) for key, instance in objects.items()}
    stepped = ArenaStepped(
        number=job.number,
        done=bool(done),
        terminal=bool(environment.is_terminal()),
        saved={key: fields for key, fields in after.items() if fields != before[key]},
    )
    added = environment.messages[len(said) :]
    added = [
        new.model_copy(update={"files": step.keep_files(new.files)}) if new.files else new
        for new in added
    ]
    return [*(MessageReceived(message=new, seen=step.log[-1].id) for new in added), stepped]


def _key(part: Instance) -> str:
    """The key that an object is saved under. One that an amendment replaces starts afresh."""
    return f"{part.base.__name__.lower()} {jsontext.digest(stored.as_data(part, {}))[:8]}"


def _last_saved(step: Step, key: str) -> dict[str, Any] | None:
    steps = (event.data for event in reversed(step.log) if type(event.data) is ArenaStepped)
    return next((stepped.saved[key] for stepped in steps if key in stepped.saved), None)


def _act(
    site: CallSite,
    environment: Environment,
    listed: list[Agent],
    agent: Agent | str,
    observation: Any,
) -> Any:
    if isinstance(observation, list | tuple) and all(isinstance(m, Message) for m in observation):
        seen = list(observation)
    else:
        seen = [Message(USER, jsontext.as_text(observation))]
    if unseen := [ref for ref in start_of(site.step.log).files if ref not in files_of(seen)]:
        seen.insert(0, Message(USER, "", files=tuple(unseen)))
    texts = (site.team.description, environment.description)
    setting = "\n".join(placeholders.fill(text, site.inputs) for text in texts if text)
    name = str(agent) if any(agent is each for each in listed) else agent  # filled in already
    return ask_agent(site, name, [Message("system", setting, role="system")] * bool(setting) + seen)
