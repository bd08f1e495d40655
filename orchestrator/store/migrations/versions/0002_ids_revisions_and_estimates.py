"""Who made an id, what uses a definition, and what an unanswered request may have cost."""

import json
import re

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_GENERATED_ID = re.compile(r"(?=.*[a-f])[0-9a-f]{16}")


def upgrade() -> None:
    _version_flow_states()
    _shut_out_the_first_release()
    _mark_generated_ids()
    _track_definitions()
    _add_families()
    _pin_views_of_the_state()
    # An effect was a digest that held its turn, so a later turn can match it only by arguments.
    op.execute("UPDATE orchestrator_calls SET effect = 'unnoted' WHERE effect IS NOT NULL")
    op.add_column("orchestrator_calls", sa.Column("estimated_tokens", sa.BigInteger()))
    op.add_column("orchestrator_calls", sa.Column("estimated_usd", sa.Double()))


def _pin_views_of_the_state() -> None:
    op.add_column("orchestrator_steps", sa.Column("state_at", sa.Integer()))
    op.add_column("orchestrator_steps", sa.Column("clashes", sa.String()))
    op.execute('UPDATE orchestrator_steps SET state_at = "position" WHERE epoch > 0')


def _version_flow_states() -> None:
    rest = "CASE flow_state WHEN '{}' THEN '}' ELSE ',' || substr(flow_state, 2) END"
    statement = f"UPDATE orchestrator_runs SET flow_state = :start || {rest}"
    op.execute(
        sa.text(f"{statement} WHERE flow_state IS NOT NULL").bindparams(start='{"version":1')
    )


def _shut_out_the_first_release() -> None:
    """Its processes look at the schema only as they start, so the database has to refuse them.

    Each of their changes to a run draws a version that is not negative, and their heartbeats name
    no schema. On SQLite, a migration that makes the table of runs anew must make the triggers too.
    """
    refusal = "'a newer release has migrated it. Upgrade orchestrator, and restart this program'"
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    if not is_sqlite:
        op.execute(
            "CREATE OR REPLACE FUNCTION orchestrator_refuse() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$ BEGIN RAISE {refusal}; END $$"
        )
    action = (
        f"BEGIN SELECT RAISE(ABORT, {refusal}); END"
        if is_sqlite
        else "EXECUTE FUNCTION orchestrator_refuse()"
    )
    for name, change in (("new", "INSERT"), ("changed", "UPDATE OF version")):
        op.execute(
            f"CREATE TRIGGER orchestrator_{name}_run BEFORE {change} ON orchestrator_runs "
            f"FOR EACH ROW WHEN (NEW.version >= 0) {action}"
        )
    op.drop_table("orchestrator_workers")  # none is live during a migration
    op.create_table(
        "orchestrator_workers",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("alive_until", sa.Double(), nullable=False),
        sa.Column("queues", sa.String(), nullable=False),
        sa.Column("slots", sa.Integer(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("schema_version", sa.String(), nullable=False),
    )


def _mark_generated_ids() -> None:
    """Schema 0001 didn't note who made an id, so its shape has to tell."""
    op.add_column("orchestrator_runs", sa.Column("id_is_generated", sa.Boolean()))
    connection = op.get_bind()
    ids = connection.execute(sa.text("SELECT id FROM orchestrator_runs WHERE length(id) = 16"))
    generated = list(filter(_GENERATED_ID.fullmatch, ids.scalars().all()))
    runs = sa.table("orchestrator_runs", sa.column("id"), sa.column("id_is_generated"))
    for at in range(0, len(generated), 1000):
        some = runs.c.id.in_(generated[at : at + 1000])
        connection.execute(sa.update(runs).where(some).values(id_is_generated=True))


def _track_definitions() -> None:
    """Note what uses each definition, and remove those that deleted runs left behind."""
    op.add_column("orchestrator_definitions", sa.Column("loose_since", sa.Double()))
    is_loose = sa.text("loose_since IS NOT NULL")
    op.create_index(
        "orchestrator_definitions_loose",
        "orchestrator_definitions",
        ["loose_since"],
        postgresql_where=is_loose,
        sqlite_where=is_loose,
    )
    op.create_table(
        "orchestrator_revisions",
        sa.Column(
            "run_id",
            sa.String(),
            sa.ForeignKey("orchestrator_runs.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column(
            "definition",
            sa.String(),
            sa.ForeignKey("orchestrator_definitions.digest"),
            primary_key=True,
        ),
    )
    for table in ("runs", "steps", "revisions"):
        name = f"orchestrator_{table}"
        op.create_index(f"{name}_by_definition", name, ["definition"])

    connection = op.get_bind()
    amendments = sa.text("SELECT run_id, data FROM orchestrator_events WHERE type = 'run:amended'")
    named = {
        (run_id, json.loads(data)[key])
        for run_id, data in connection.execute(amendments).all()
        for key in ("previous", "definition")
    }
    insert = sa.text(
        "INSERT INTO orchestrator_revisions (run_id, definition) VALUES (:run, :digest)"
    )
    for run_id, digest in sorted(named):
        connection.execute(insert, {"run": run_id, "digest": digest})
    unused = " AND ".join(
        f"NOT EXISTS (SELECT 1 FROM orchestrator_{table} WHERE definition = digest)"
        for table in ("runs", "steps", "revisions", "teams")
    )
    op.execute(f"DELETE FROM orchestrator_definitions WHERE {unused}")


def _add_families() -> None:
    op.add_column("orchestrator_runs", sa.Column("family", sa.String()))
    has_one = sa.text("family IS NOT NULL")
    op.create_index(
        "orchestrator_runs_by_family",
        "orchestrator_runs",
        ["family"],
        postgresql_where=has_one,
        sqlite_where=has_one,
    )
