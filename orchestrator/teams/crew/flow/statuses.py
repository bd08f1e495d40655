"""What each member is doing. It follows from the tasks, and only changes are announced."""

from collections.abc import Iterator

from orchestrator.core.result import MemberStatus
from orchestrator.teams.crew import events
from orchestrator.teams.crew.flow.state import FlowContext, TaskProgress

# Of several things that a member is doing, the first of these is its status.
_PRECEDENCE: tuple[MemberStatus, ...] = ("working", "delegating", "reviewing", "blocked", "error")


def announce(flow: FlowContext) -> None:
    state = flow.state
    doing = {found for progress, _ in state.progresses() for found in _in(flow, progress)}
    for failed in state.failed.values():
        doing |= {(failed.holder or member, "error") for member in failed.failed_steps or [None]}
    done = not (state.active or state.alike or state.planning or state.error or state.paused)
    for member in (agent.name for agent in flow.crew.members):
        resting: MemberStatus = "completed" if done else "idle"
        status = next((status for status in _PRECEDENCE if (member, status) in doing), resting)
        if status != state.statuses.get(member, "idle"):
            state.statuses[member] = status
            flow.emit(events.MemberStatusChanged(agent=member, status=status))


def _in(flow: FlowContext, progress: TaskProgress) -> Iterator[tuple[str | None, MemberStatus]]:
    yield from ((member, "working") for member in progress.awaited)
    match progress.phase:
        case "assigning" if manager := flow.crew.find_manager():
            yield manager.name, "delegating"
        case "working" | "keeping":
            yield progress.holder or (progress.for_each and progress.named), "working"
            yield from ((member, "delegating") for member in progress.chain[:-1])
        case "delegating":
            yield from ((member, "delegating") for member in (progress.holder, *progress.chain))
        case "reviewing":
            yield progress.reviewer, "reviewing"
            yield progress.holder, "blocked"
        case "confirming":
            yield progress.holder, "blocked"
