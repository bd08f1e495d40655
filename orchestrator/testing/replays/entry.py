"""`replay`, which runs a team against recordings, and can crash it everywhere."""

import contextlib
import json
import os
import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from orchestrator.agents.structured import reasons
from orchestrator.core import code, jsontext
from orchestrator.core.definitions import stored
from orchestrator.core.definitions.model import ECHO, Model
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import DefinitionError, StorageError, UsageError
from orchestrator.core.recordings import FORMAT, Recording
from orchestrator.core.result import Result
from orchestrator.engine.run import admission
from orchestrator.teams.crew.task import Task
from orchestrator.testing.replays import differences
from orchestrator.testing.replays.differences import Difference
from orchestrator.testing.replays.session import Played, Point, Session
from orchestrator.testing.replays.setup import Setup
from orchestrator.testing.replays.stand_in import NoDeps

MOST_CRASHES = 60
_HOW_TO_RECORD = "Make one with `orchestrator export ID > run.json`."
_NO_DEPS = NoDeps()


@dataclass(frozen=True)
class Replayed:
    result: Result
    """The replay's. For a folder, that of its last recording."""
    differences: list[str]
    crashes: int = 0
    crash_points: int = 0
    """At how many points it was crashed, and how many it has."""


def replay(
    recording: Mapping[str, Any] | str | os.PathLike[str],
    team: Team,
    *,
    model: Model | str | None = None,
    crashes: bool = False,
    seed: int = 0,
    deps: Any = _NO_DEPS,
    teams: Sequence[Team] = (),
) -> Replayed:
    """Run a team against a run's export, which is given as data, as a file or in a folder.

    No tool runs. `model` is really asked, in place of the recorded replies. With `crashes` the run
    is also killed and resumed at each of its calls, or at a sample of them that `seed` chooses.
    `deps` stands for the team's, and `teams` are those that it starts by name.
    """
    for each in (team, *teams):
        admission.refuse_non_team(each)
    if crashes and model:
        raise UsageError("crashes need the same replies each time. Remove the model, or crashes.")
    team = team.with_model(model) if model else team
    found, tried, points = list[str](), 0, 0
    recordings = _recordings(recording)
    with contextlib.closing(Session()) as session:
        for name, loaded in recordings:
            try:
                setup = Setup(loaded, _as_it_was_run(team, loaded, model), teams, deps, bool(model))
                played = session.play(setup)
            except (DefinitionError, UsageError) as error:
                if not name:
                    raise
                raise UsageError(f"{name} can't be replayed: {error}") from error
            clean = differences.between(loaded, played, is_live=setup.is_live)
            every = _crash_points(played.points) if crashes else []
            chosen = random.Random(seed).sample(every, min(len(every), MOST_CRASHES))
            points, tried = points + len(every), tried + len(chosen)
            lines = _lines(clean) + _crash_everywhere(session, setup, played, clean, chosen)
            found += [f"{name}: {line}" if name else line for line in lines]
    return Replayed(played.result, found, tried, points)


def _recordings(
    given: Mapping[str, Any] | str | os.PathLike[str],
) -> Iterable[tuple[str, Recording]]:
    if isinstance(given, Mapping):
        return [("", _checked("the recording", given))]
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"{given!r:.60} is no recording. Give `run.export()`, a file or a folder.")
    if not (path := Path(given)).is_dir():
        return [("", _read(path))]
    if not (files := sorted(path.glob("*.json"))):
        raise UsageError(f"the folder {path} has no .json file. {_HOW_TO_RECORD}")
    return ((file.name, _read(file)) for file in files)


def _read(file: Path) -> Recording:
    try:
        data = json.loads(file.read_bytes())
    except OSError as error:
        raise UsageError(f"{file} can't be read ({error.strerror}). Check its path.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not JSON ({error}). {_HOW_TO_RECORD}") from None
    return _checked(str(file), data)


def _checked(what: str, data: Any) -> Recording:
    version = data.get("format") if isinstance(data, Mapping) else None
    if not isinstance(version, int):
        raise UsageError(f"{what} is no recording, or an older release's export. {_HOW_TO_RECORD}")
    if version > FORMAT:
        message = f"{what} has the format {version}, which a newer release wrote. Upgrade."
        raise StorageError(message, code="FORMAT_TOO_NEW")
    try:
        return Recording.model_validate(data)
    except ValidationError as error:
        raise UsageError(f"{what} is damaged ({reasons(error)[:300]}). {_HOW_TO_RECORD}") from None


def _as_it_was_run(team: Team, recording: Recording, model: Model | str | None) -> Team:
    if parent := recording.origin.item_of:
        raise UsageError(
            "that run is one item of a task with for_each, and has no team of its own. "
            f"Replay the export of its parent, {parent}."
        )
    if (tasks := recording.origin.tasks) is not None:
        if f'"{code.STORED_KEY}"' in jsontext.encode(tasks):  # a recording never names code to run
            own = {task.name for task in getattr(team, "tasks", ())}
            if missing := [task["name"] for task in tasks if task["name"] not in own]:
                raise UsageError(
                    f"that run was given tasks that have functions ({', '.join(missing)}). "
                    "Replay it with team.replace(tasks=...)."
                )
        else:
            given = [stored.from_data(lambda fields: Task(**fields), task) for task in tasks]
            team = admission.with_tasks(team, given)
    return team.with_model(ECHO) if recording.origin.is_dry and not model else team


def _lines(found: Sequence[Difference]) -> list[str]:
    """One change often shows in many calls, and is said once."""
    alike: dict[tuple[str, str], list[Difference]] = {}
    for each in found:
        alike.setdefault((each.what, each.detail or each.where), []).append(each)
    return [_one_line(str(first), len(more), "places") for first, *more in alike.values()]


def _one_line(text: str, more: int, of_what: str) -> str:
    others = f" (and at {more:,} other {of_what if more > 1 else of_what[:-1]})" if more else ""
    return " ".join(text.splitlines()) + others


def _crash_points(points: Sequence[Point]) -> list[tuple[Point, int]]:
    """Before and after each call, and once each step's code has returned."""
    counts = Counter(
        point for point in points if point[1] in ("model", "tool") or point[:2] == ("after", "step")
    )
    return [(point, nth) for point, count in sorted(counts.items()) for nth in range(1, count + 1)]


def _crash_everywhere(
    session: Session,
    setup: Setup,
    played: Played,
    clean: Sequence[Difference],
    points: Sequence[tuple[Point, int]],
) -> list[str]:
    known = {(each.where, each.what) for each in clean}
    ending = played.result.status, played.result.error and played.result.error.code
    found: dict[tuple[str, str], list[str]] = {}
    for point, nth in sorted(points):
        crashed = session.play(setup, (point, nth))
        result = crashed.result
        is_alike = ending == (result.status, result.error and result.error.code)
        new = [
            each
            for each in differences.between(setup.recording, crashed, is_live=False)
            # Calls that start together may get other places after a crash.
            if each.what != differences.OTHER_ORDER
            if (each.where, each.what) not in known
            or (each.what == "ends otherwise" and not is_alike)
        ]
        # All that is gone from a run that stopped early only follows from that.
        for each in [each for each in new if each.what == "ends otherwise"] or new:
            moment = f"a crash {point[0]} the {point[1]} {point[2]} (number {nth})"
            found.setdefault((each.where, each.what), []).append(f"with {moment}, {each}")
    return [_one_line(first, len(more), "points") for first, *more in found.values()]
