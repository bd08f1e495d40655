"""The arena as a kind of team."""

from orchestrator.core.kind import Kind, ProgressMeter
from orchestrator.teams.arena import events, flow, report, steps
from orchestrator.teams.arena.definition import Arena

ARENA: Kind[Arena, flow.ArenaState] = Kind(
    definition=Arena,
    state=flow.ArenaState,
    decide=flow.decide,
    perform=steps.perform,
    report=report.report,
    progress=ProgressMeter("step", events.ArenaStepped, number=lambda stepped: stepped.number),
    is_closing=lambda arena, state: state.ending is not None,
    transcript_events=[events.ArenaEnded],
    quiet_events=[events.ArenaStepped, events.ArenaFailed],
)
