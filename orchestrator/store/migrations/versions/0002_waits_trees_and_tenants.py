"""Waits, trees of runs, tenants, conversations and files; and the rows of 0001 made to fit."""

import json
import re
from typing import Any

import sqlalchemy as sa
from alembic import op

from orchestrator.store.migrations import journals_of_0001

revision = "0002"
down_revision = "0001"

Column = sa.Column[Any]
Kind = sa.types.TypeEngine[Any]

_TEXT, _FLAG, _REAL = sa.String(), sa.Boolean(), sa.Double[float]()
_INTEGER, _BIG_INTEGER = sa.Integer(), sa.BigInteger()
_GENERATED_ID = re.compile(r"(?=.*[a-f])[0-9a-f]{16}")


def upgrade() -> None:
    """No account is filled in here. Each is opened from the journal when it is first needed."""
    _extend_tables()
    _add_revisions()
    _add_signals()
    _add_trees()
    _add_batches()
    _add_tenants()
    _add_conversations()
    _add_files()

    _fill_in_columns()
    _version_flow_states()
    _mark_generated_ids()
    _track_definitions()
    journals_of_0001.convert()
    journals_of_0001.restore_errors()
    _shut_out_the_first_release()


def _extend_tables() -> None:
    _extend(
        "runs",
        _tenant(),
        *_optional(_TEXT, "family", "parent_id", "root_id", "batch", "reported"),
        *_optional(_TEXT, "gate", "deferred_order", "conversation"),
        *_optional(_INTEGER, "item", "ordinal"),
        *_optional(_REAL, "called_at", "progressed_at"),
        *_optional(_FLAG, "id_is_generated", "has_waits", "is_asleep", "is_interrupted"),
        *_optional(_FLAG, "has_children", "has_open_batches"),
        *_optional(_FLAG, "has_halted_child", "is_paused_below"),
    )
    is_awake = (
        "status IN ('pending', 'running', 'waiting') AND coalesce(gate, '') != 'waiting' "
        "AND (woken_at IS NOT NULL OR status != 'waiting' AND is_asleep IS NULL)"
    )
    _index("runs", "awake", ["status"], is_awake)
    _index("runs", "by_family", ["family"], "family IS NOT NULL")
    _extend(
        "steps",
        _tenant(),
        *_optional(_INTEGER, "state_at", "guesses"),
        *_optional(_TEXT, "clashes", "parked_for"),
    )
    _extend(
        "calls",
        *_optional(_TEXT, "parent", "task", "variant", "forgotten"),
        *_optional(_INTEGER, "made_after", "turn", "cancelled_after"),
        *_optional(_FLAG, "exempt"),
        *_optional(_BIG_INTEGER, "estimated_tokens"),
        *_optional(_REAL, "estimated_usd", "due_at"),
    )
    _extend("definitions", *_optional(_REAL, "loose_since"))
    _extend("memories", _tenant())


def _add_revisions() -> None:
    _table("revisions", _run_id(primary_key=True), _definition(primary_key=True))
    for table in ("runs", "steps", "revisions"):
        _index(table, "by_definition", ["definition"])
    _index("definitions", "loose", ["loose_since"], "loose_since IS NOT NULL")


def _add_signals() -> None:
    _table(
        "signals",
        _run_id(primary_key=True),
        *_key(_INTEGER, "number"),
        *_required(_TEXT, "name", "id"),
        *_optional(_INTEGER, "step"),
        *_optional(_TEXT, "place"),
    )
    _index("signals", "by_id", ["run_id", "id"])
    _index("signals", "untaken", ["run_id", "name", "number"], "step IS NULL")


def _add_trees() -> None:
    _index("runs", "roots_by_age", ["created_at", "id"], "parent_id IS NULL")
    _index("runs", "roots_by_status", ["status", "created_at", "id"], "parent_id IS NULL")
    _index("runs", "by_parent", ["parent_id"], "parent_id IS NOT NULL")
    _index("runs", "by_root", ["root_id", "status"], "root_id IS NOT NULL")
    _table(
        "notices",
        _run_id(primary_key=True),
        *_key(_TEXT, "token"),
        _tenant(),
        *_required(_TEXT, "kind", "child_id", "parent_id", "root_id", "queue"),
        *_required(_INTEGER, "position", "rank"),
        *_required(_REAL, "sent_at"),
    )
    _index("notices", "by_parent", ["parent_id"])
    _index("notices", "by_root", ["root_id"])
    _index("notices", "sent", ["sent_at"], "sent_at > 0")
    _table(
        "accounts",
        _run_id(primary_key=True),
        *_required(_INTEGER, "model_calls", "reports"),
        *_required(_BIG_INTEGER, "tokens"),
        *_required(_REAL, "cost_usd"),
        *_optional(_TEXT, "uncounted", "unpriced"),
    )
    _table(
        "effects",
        _run_id(primary_key=True),
        *_key(_INTEGER, "step"),
        *_key(_TEXT, "place", "key"),
        *_required(_TEXT, "caller"),
        *_required(_INTEGER, "made_at"),
    )
    _index("effects", "by_caller", ["key", "caller"])


def _add_batches() -> None:
    _index("runs", "by_batch", ["batch", "item"], "batch IS NOT NULL")
    _table(
        "batches",
        *_key(_TEXT, "key"),
        _run_id(),
        _definition(),
        *_required(_TEXT, "status", "team", "origin", "labels", "lineage", "counts"),
        *_required(_INTEGER, "made_at", "concurrency"),
        *_required(_FLAG, "local", "allows_failures"),
        *_optional(_INTEGER, "step"),
        *_optional(_TEXT, "place"),
        *_optional(_REAL, "ended_at"),
        *_optional(_FLAG, "had_effects"),
    )
    _index("batches", "by_call", ["run_id", "step", "place"])
    _index("batches", "by_definition", ["definition"])
    _index("batches", "open", ["run_id"], "status = 'open'")
    batch = sa.ForeignKey("orchestrator_batches.key", ondelete="CASCADE")
    _table(
        "items",
        sa.Column("batch", _TEXT, batch, primary_key=True),
        *_key(_INTEGER, "number"),
        *_required(_TEXT, "status", "start"),
        *_optional(_TEXT, "child_id", "result"),
        *_optional(_INTEGER, "halted_after", "ended_after"),
    )
    _index("items", "by_status", ["batch", "status", "number"])


def _add_tenants() -> None:
    at_work = (
        "tenant != '' AND parent_id IS NULL AND status = 'running' AND gate IS NULL "
        "AND (is_asleep IS NULL OR woken_at IS NOT NULL)"
    )
    capped = "error_code = 'TENANT_BUDGET_EXCEEDED' AND is_paused_below IS NULL"
    lane = ["queue", "rank", "tenant"]
    _index("runs", "by_tenant", ["tenant", "created_at", "id"], "tenant != ''")
    _index("runs", "at_work", ["tenant"], at_work)
    _index("runs", "at_gate", ["tenant", "rank", "created_at", "id"], "gate = 'waiting'")
    _index("runs", "called", ["tenant", "called_at"], "gate = 'called'")
    _index("runs", "capped", ["tenant", "rank", "created_at", "id"], capped)
    _index("runs", "unsent", [*lane, "updated_at"], "woken_at = 0")
    _index("steps", "unsent", [*lane, "since"], "status = 'ready' AND sent_at = 0")
    _index("notices", "unsent", [*lane, "run_id"], "sent_at = 0")
    op.drop_index("orchestrator_memories_by_age", "orchestrator_memories")
    _index("memories", "by_age", ["tenant", "scope", "created_at"])
    _table(
        "tenants",
        *_key(_TEXT, "name"),
        *_optional(_INTEGER, "max_running"),
        *_optional(_TEXT, "budget", "per"),
    )
    _table(
        "tenant_days",
        *_key(_TEXT, "tenant"),
        *_key(_INTEGER, "day"),
        *_required(_INTEGER, "model_calls", "reports"),
        *_required(_BIG_INTEGER, "input_tokens", "output_tokens"),
        *_required(_REAL, "cost_usd"),
    )
    _table("unmetered", *_key(_TEXT, "tenant", "model", "unit"), *_key(_INTEGER, "day"))


def _add_conversations() -> None:
    _index("runs", "by_conversation", ["conversation", "ordinal"], "conversation IS NOT NULL")
    _table(
        "conversations",
        *_key(_TEXT, "key"),
        *_required(_TEXT, "tenant", "id"),
        *_required(_INTEGER, "last_ordinal", "sealed"),
        *_required(_REAL, "created_at"),
        *_optional(_TEXT, "summary_run"),
        *_optional(_INTEGER, "summary_event", "summary_covers"),
    )
    _index("conversations", "by_id", ["tenant", "id"], unique=True)
    _table(
        "messages",
        *_key(_TEXT, "conversation"),
        *_key(_INTEGER, "number"),
        _run_id(),
        *_required(_INTEGER, "event", "part"),
    )
    _table("answers", *_key(_TEXT, "conversation", "id"), _run_id(), *_required(_TEXT, "digest"))
    for table in ("messages", "answers"):
        _index(table, "by_run", ["run_id"])


def _add_files() -> None:
    _table(
        "files",
        *_key(_TEXT, "tenant", "digest"),
        *_optional(_REAL, "loose_since"),
        *_required(sa.LargeBinary(), "data"),
    )
    _index("files", "loose", ["loose_since"], "loose_since IS NOT NULL")
    _table(
        "file_uses",
        _run_id(primary_key=True),
        *_key(_TEXT, "digest"),
        *_required(_TEXT, "tenant", "media_type", "name"),
        *_required(_INTEGER, "size"),
        *_required(_REAL, "created_at"),
    )
    _index("file_uses", "by_file", ["tenant", "digest"])


def _fill_in_columns() -> None:
    op.execute(
        "UPDATE orchestrator_runs SET progressed_at = updated_at "
        "WHERE status IN ('pending', 'running', 'waiting', 'paused')"
    )
    op.execute(
        "UPDATE orchestrator_runs SET has_waits = true WHERE id IN "
        "(SELECT run_id FROM orchestrator_steps WHERE status = 'asking')"
    )
    op.execute("UPDATE orchestrator_steps SET due_at = NULL WHERE status = 'asking'")
    op.execute('UPDATE orchestrator_steps SET state_at = "position" WHERE epoch > 0')
    # An effect was a digest that held its turn, so a later turn can match it only by arguments.
    op.execute("UPDATE orchestrator_calls SET effect = 'unnoted' WHERE effect IS NOT NULL")


def _version_flow_states() -> None:
    rest = "CASE flow_state WHEN '{}' THEN '}' ELSE ',' || substr(flow_state, 2) END"
    statement = f"UPDATE orchestrator_runs SET flow_state = :start || {rest}"
    op.execute(
        sa.text(f"{statement} WHERE flow_state IS NOT NULL").bindparams(start='{"version":1')
    )


def _mark_generated_ids() -> None:
    """Schema 0001 didn't note who made an id, so its shape has to tell."""
    connection = op.get_bind()
    ids = connection.execute(sa.text("SELECT id FROM orchestrator_runs WHERE length(id) = 16"))
    generated = list(filter(_GENERATED_ID.fullmatch, ids.scalars().all()))
    runs = sa.table("orchestrator_runs", sa.column("id"), sa.column("id_is_generated"))
    for at in range(0, len(generated), 1000):
        some = runs.c.id.in_(generated[at : at + 1000])
        connection.execute(sa.update(runs).where(some).values(id_is_generated=True))


def _track_definitions() -> None:
    """Note what uses each definition, and remove those that deleted runs left behind."""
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
    _table(
        "workers",
        *_key(_TEXT, "id"),
        *_required(_REAL, "alive_until"),
        *_required(_TEXT, "queues"),
        *_required(_INTEGER, "slots"),
        *_required(_REAL, "started_at"),
        *_required(_TEXT, "schema_version"),
    )


def _table(name: str, *columns: Column) -> None:
    op.create_table(f"orchestrator_{name}", *columns)


def _extend(table: str, *columns: Column) -> None:
    for column in columns:
        op.add_column(f"orchestrator_{table}", column)


def _index(
    table: str, name: str, columns: list[str], condition: str | None = None, unique: bool = False
) -> None:
    where = sa.text(condition) if condition else None
    op.create_index(
        f"orchestrator_{table}_{name}",
        f"orchestrator_{table}",
        columns,
        unique=unique,
        postgresql_where=where,
        sqlite_where=where,
    )


def _key(kind: Kind, *names: str) -> list[Column]:
    return [sa.Column(name, kind, primary_key=True) for name in names]


def _required(kind: Kind, *names: str) -> list[Column]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Kind, *names: str) -> list[Column]:
    return [sa.Column(name, kind) for name in names]


def _tenant() -> Column:
    return sa.Column("tenant", _TEXT, nullable=False, server_default="")


def _run_id(primary_key: bool = False) -> Column:
    run = sa.ForeignKey("orchestrator_runs.id", ondelete="CASCADE")
    return sa.Column("run_id", _TEXT, run, primary_key=primary_key, nullable=False)


def _definition(primary_key: bool = False) -> Column:
    definition = sa.ForeignKey("orchestrator_definitions.digest")
    return sa.Column("definition", _TEXT, definition, primary_key=primary_key, nullable=False)
