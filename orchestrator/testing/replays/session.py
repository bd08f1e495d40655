"""Playing recordings, in a database of their own."""

import math
import time
from base64 import b64decode
from dataclasses import dataclass
from functools import partial

from orchestrator import models
from orchestrator.client.run import Run
from orchestrator.code.origin import Origin
from orchestrator.core import jsontext
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import WaitTimeout
from orchestrator.core.recordings import Recording
from orchestrator.core.result import Result
from orchestrator.engine.run import admission, stored_team, submissions
from orchestrator.queries.recordings import recording_of
from orchestrator.store import files, idleness, registrations, runs
from orchestrator.store.transaction import Transaction
from orchestrator.teams.batch.definition import Batch
from orchestrator.testing.isolated import Crashed, IsolatedClient
from orchestrator.testing.replays.matches import Matches
from orchestrator.testing.replays.outside import Outside
from orchestrator.testing.replays.setup import Setup
from orchestrator.testing.replays.stand_in import StandIn

_LOOK_SECONDS, _QUIET_SECONDS, _STUCK_SECONDS = 0.03, 0.25, 20
_SPARE_JUMPS, _MOST_VAIN_JUMPS = 1000, 3

Point = tuple[str, str, str]
"""`before` or `after`, the kind of call or `step`, and its name."""


@dataclass(frozen=True)
class Played:
    result: Result
    recording: Recording
    found: Matches
    refused: dict[str, str]
    points: list[Point]
    """Each moment at which it could have been crashed."""


class Session(IsolatedClient):
    """It plays one recording after another, since a new database would cost more than a replay."""

    _setup: Setup
    _outside: Outside

    def __init__(self) -> None:
        super().__init__()
        self._points: list[Point] = []
        services, self._backend.skips_sleeps = self._backend.services, False
        self._no_providers, crash_if_planned = services.models, services.fault_point

        def note_point(when: str, kind: str, name: str) -> None:
            self._points.append((when, kind, name))
            crash_if_planned(when, kind, name)

        services.fault_point = note_point

    def play(self, setup: Setup, crash: tuple[Point, int] | None = None) -> Played:
        """With `crash`, it dies at the nth such point, and is resumed."""
        backend, found = self._backend, Matches(setup.recording)
        backend.start_afresh(at=setup.recording.events[0].time.timestamp())
        self._setup, self._points = setup, []
        self._outside = outside = Outside(self, found, self._move_clock)
        backend.services.playback = StandIn(setup, found, outside.catch_up)
        backend.services.models = models if setup.is_live else self._no_providers
        if crash:
            (when, kind, name), nth = crash
            self.crash("before" if when == "before" else "after", f"{kind}:{name}", nth=nth)
        run = self._submit()
        self._play_to_the_end(run)
        recording = backend.read(run.id, partial(recording_of, backend.engine))
        return Played(recording.result, recording, found, outside.refused, self._points)

    def _submit(self) -> Run:
        recording, backend = self._setup.recording, self._backend
        origin, run_id, start = recording.origin, recording.runs[0].id, self._setup.start
        team, items = self._setup.team, None
        team = admission.with_default_model(team, origin.model)
        if origin.items is not None:
            team = Batch.of(team, origin.concurrency or 1)
            items = [jsontext.encode(item) for item in origin.items]
        if start.agent and start.agent not in (each.name for each in team.for_run(start).members):
            start = start.model_copy(update={"agent": None})
        team, stored = admission.admit(team, start, backend.settings, origin.model)
        placement = submissions.Placement(labels=origin.labels, tenant=origin.tenant or "")
        found = Origin().with_functions(stored.functions).encode()
        submission = submissions.Submission(
            run_id, team, stored, start, placement, found, items=items, nonce=origin.nonce
        )
        backend.engine.database.write(self._store_files)
        submissions.submit(backend.engine, submission)
        for other in self._setup.others:
            self._register(admission.with_default_model(other, origin.model))
        return Run(backend, self, run_id, stored.functions)

    def _store_files(self, tx: Transaction) -> None:
        recording = self._setup.recording
        for file in recording.files:
            ref = file.carrying(partial(b64decode, file.data))
            files.add(tx, recording.origin.tenant or "", ref)

    def _register(self, team: Team) -> None:
        stored = stored_team.freeze(team)
        origin = Origin().with_functions(stored.functions).encode()

        def register(tx: Transaction) -> None:
            runs.add_definition(tx, stored.digest, stored.body)
            registrations.register_team(tx, team.name, stored.digest, origin)

        self._backend.engine.database.write(register)

    def _play_to_the_end(self, run: Run) -> None:
        """Whenever nothing is at work, go to what came next: an input, or a time that is due."""
        recording, backend = self._setup.recording, self._backend
        horizon, first_timer = self._setup.horizon, self._setup.first_timer
        jumps = _SPARE_JUMPS + sum(len(recording.events_of(each)) for each in recording.runs)
        seen, changed_at, vain_jumps = None, time.monotonic(), 0
        while jumps and vain_jumps < _MOST_VAIN_JUMPS:
            try:
                status = run.wait(_LOOK_SECONDS).status
            except WaitTimeout:
                status = "running"
            except Crashed:
                continue
            if status in ("completed", "cancelled"):
                return
            activity = backend.query(idleness.activity)
            if activity.events != seen:
                seen, changed_at, vain_jumps = activity.events, time.monotonic(), 0
            is_idle = status in ("failed", "paused") or not activity.is_at_work
            quiet = math.inf if is_idle else time.monotonic() - changed_at
            if quiet < _QUIET_SECONDS:
                continue
            given = self._outside.next_input(is_idle=is_idle)
            if given and given.time >= first_timer and quiet < _STUCK_SECONDS:
                continue  # slow code may have yet to set a timer that went off before this input
            due = activity.next_due if is_idle and status in ("running", "waiting") else None
            if given and given.time <= (due or math.inf):
                self._move_clock(given.time)
                given.give()
            elif due is not None and due <= horizon:
                if due > time.time() + backend.offset:
                    jumps, vain_jumps = jumps - 1, vain_jumps + 1
                self._move_clock(due)
                backend.sweep_soon()
            elif is_idle and (status != "running" or due is not None):
                return

    def _move_clock(self, to: float) -> None:
        self._backend.offset = max(self._backend.offset, to - time.time())
