"""Each step that a worker lost, and whether the rules allowed that.

On a busy machine a worker can really be silent for a whole lease. So a loss is not judged by the
fault that was meant, but by what triggers in the database have seen the worker do.
"""

import math
from collections import Counter
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.store.transaction import CLOCK

_RECORDERS = f"""
CREATE TABLE beats (worker text, at float8);
CREATE INDEX ON beats (worker, at);
CREATE FUNCTION note_beat() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO beats VALUES (NEW.id, {CLOCK});
    RETURN NULL;
END $$;
CREATE TRIGGER note_beat AFTER UPDATE ON orchestrator_workers
    FOR EACH ROW EXECUTE FUNCTION note_beat();

CREATE TABLE losses (
    run_id text, number int, epoch int, worker text, lease_until float8, is_quick bool, at float8
);
CREATE FUNCTION note_loss() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO losses VALUES (
        OLD.run_id, OLD.number, OLD.epoch, OLD.worker, OLD.lease_until,
        NEW.losses <= OLD.losses, {CLOCK}
    );
    RETURN NULL;
END $$;
CREATE TRIGGER note_loss AFTER UPDATE ON orchestrator_steps FOR EACH ROW
    WHEN (OLD.lease_until > 0 AND (NEW.lease_until = 0 OR NEW.losses > OLD.losses))
    EXECUTE FUNCTION note_loss();
"""
_LOSSES = """
SELECT losses.*, runs.team, steps.claimed_at, steps.epoch = losses.epoch + 1 AS is_next_claim, (
    SELECT count(*) FROM beats
    WHERE beats.worker = losses.worker AND beats.at >= losses.lease_until - :value
    AND beats.at < least(losses.at, losses.lease_until)
) AS beats
FROM losses JOIN orchestrator_steps steps USING (run_id, number)
JOIN orchestrator_runs runs ON runs.id = losses.run_id
"""
_BEATS_OF_A_LIVE_WORKER = 4
"""Of the five in a lease. One may pass over a step that is being written just then."""

DEAD, SILENT, UNREACHABLE = "dead", "silent for a lease", "gone from both servers"


class Span(NamedTuple):
    start: float
    end: float = math.inf


class Losses:
    def __init__(self, database, lease):
        self._database, self._lease = database, lease
        self.killed_at, self.timed_kills = {}, set()
        self.absences = []
        """Each live worker that may have had no sign in either server for a second, and when."""
        self.outages = []
        """When the database was down for long enough that every worker must have noticed."""
        database.write(lambda tx: tx.connection.exec_driver_sql(_RECORDERS))

    def last_beat(self, worker):
        query = "SELECT coalesce(max(at), 0) AS at FROM beats WHERE worker = :value"
        return self._read(query, worker)[0].at

    def sessions_with_a_lock(self, machine):
        query = (
            "SELECT pid FROM pg_locks JOIN pg_stat_activity USING (pid) "
            "WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND application_name = :value"
        )
        return {row.pid for row in self._read(query, machine.label)}

    def check(self):
        """Returns the figures, the seconds that each timed takeover took, and the wrong losses."""
        losses = self._read(_LOSSES, self._lease)
        excuses = [self._excuse(loss) for loss in losses]
        seconds = [
            loss.claimed_at - self.killed_at[loss.worker]
            for loss in losses
            if loss.worker in self.timed_kills and loss.is_next_claim
            if loss.at > self.killed_at[loss.worker]
        ]
        figures = {
            "steps taken from a worker that was": Counter(filter(None, excuses)),
            "steps taken before their lease ran out": sum(loss.is_quick for loss in losses),
            "steps taken, by team": Counter(loss.team for loss in losses),
        }
        return figures, seconds, [loss for loss, it in zip(losses, excuses, strict=True) if not it]

    def _excuse(self, loss):
        if loss.at >= self.killed_at.get(loss.worker, math.inf):
            return DEAD
        if loss.is_quick:
            renewed_at = loss.lease_until - self._lease
            spans = (span for worker, span in self.absences if worker == loss.worker)
            was_gone = any(span.start <= loss.at and renewed_at <= span.end for span in spans)
            return UNREACHABLE if was_gone else None
        is_hasty = any(span.start <= loss.at < span.end + self._lease for span in self.outages)
        was_silent = loss.lease_until <= loss.at and loss.beats < _BEATS_OF_A_LIVE_WORKER
        return SILENT if was_silent and not is_hasty else None

    def _read(self, query, value):
        return self._database.quick_read(
            lambda tx: tx.execute(sa.text(query), {"value": value}).all()
        )
