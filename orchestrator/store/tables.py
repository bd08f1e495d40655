"""The schema. Times are seconds since 1970 on the database's clock; data is JSON text."""

from sqlalchemy import BigInteger, Index
from sqlmodel import Field

from orchestrator.store import conversation_tables, file_tables, tenant_tables, tree_tables
from orchestrator.store.rows import Row, double, partial_index, run_key, tenant_name

AT_WORK = (
    "tenant != '' AND parent_id IS NULL AND status = 'running' AND gate IS NULL "
    "AND (is_asleep IS NULL OR woken_at IS NOT NULL)"
)
"""The runs that count against their tenant's `max_running`."""
IS_AWAKE = (
    "status IN ('pending', 'running', 'waiting') AND coalesce(gate, '') != 'waiting' "
    "AND (woken_at IS NOT NULL OR status != 'waiting' AND is_asleep IS NULL)"
)
"""The runs that have work to do now, unless their start or their conversation holds them back."""
IS_CAPPED = "error_code = 'TENANT_BUDGET_EXCEEDED' AND is_paused_below IS NULL"
BEHIND = "behind"
"""The gate of a run whose turn in its conversation has not come."""
STEP_ENDINGS = ("done", "failed", "cancelled")
_IN_LINE, _LANE = ("tenant", "rank", "created_at", "id"), ("queue", "rank", "tenant")


class DefinitionRow(Row, table=True):
    """A team as it was submitted, shared by all runs of the same one."""

    __tablename__ = "orchestrator_definitions"
    __table_args__ = (partial_index("definitions_loose", "loose_since IS NOT NULL", "loose_since"),)

    digest: str = Field(primary_key=True)
    body: str
    loose_since: float | None = double()
    """The time since which it may be unused, so that a prune should check it again."""


class RunRow(Row, table=True):
    __tablename__ = "orchestrator_runs"
    __table_args__ = (
        Index("orchestrator_runs_by_age", "created_at", "id"),
        Index("orchestrator_runs_by_status", "status", "created_at", "id"),
        Index("orchestrator_runs_by_team", "team", "created_at", "id"),
        Index("orchestrator_runs_by_definition", "definition"),
        partial_index("runs_by_error", "error_code IS NOT NULL", "error_code", "created_at"),
        partial_index("runs_by_family", "family IS NOT NULL", "family"),
        partial_index("runs_attended", "attended_by IS NOT NULL", "attended_by"),
        partial_index("runs_woken", "woken_at IS NOT NULL", "woken_at"),
        partial_index("runs_due", "due_at IS NOT NULL", "due_at"),
        partial_index("runs_roots_by_age", "parent_id IS NULL", "created_at", "id"),
        partial_index("runs_roots_by_status", "parent_id IS NULL", "status", "created_at", "id"),
        partial_index("runs_by_parent", "parent_id IS NOT NULL", "parent_id"),
        partial_index("runs_by_root", "root_id IS NOT NULL", "root_id", "status"),
        partial_index("runs_by_batch", "batch IS NOT NULL", "batch", "item"),
        partial_index("runs_by_tenant", "tenant != ''", "tenant", "created_at", "id"),
        partial_index(
            "runs_by_conversation", "conversation IS NOT NULL", "conversation", "ordinal"
        ),
        partial_index("runs_awake", IS_AWAKE, "status"),
        partial_index("runs_at_work", AT_WORK, "tenant"),
        partial_index("runs_at_gate", "gate = 'waiting'", *_IN_LINE),
        partial_index("runs_called", "gate = 'called'", "tenant", "called_at"),
        partial_index("runs_capped", IS_CAPPED, *_IN_LINE),
        partial_index("runs_unsent", "woken_at = 0", *_LANE, "updated_at"),
    )

    id: str = Field(primary_key=True)
    id_is_generated: bool | None
    """Whether the id was generated. Only then may a prefix of the id stand for the run."""
    team: str
    definition: str = Field(foreign_key="orchestrator_definitions.digest")
    nonce: str
    """A random value from which keys and seeds are derived, since an id can be used again."""
    version: int = Field(sa_type=BigInteger)
    """Each change draws a new one. It is random, since a count could recur after a failover."""
    origin: str
    """This says where its code was, so that the command line can continue an embedded run."""
    local: bool
    """It uses functions that only the submitting program has, so workers leave it alone."""
    status: str
    error: str | None
    error_code: str | None
    queue: str
    rank: int
    """The rank of its priority, where 0 goes first."""
    start_at: float | None = double()
    tenant: str = tenant_name()
    gate: str | None
    """For a root that has not been let in: `behind`, or a tenant's `new`, `waiting` or `called`."""
    called_at: float | None = double()
    deferred_order: str | None
    """The order to go on that its descendants get once it is let in."""
    conversation: str | None
    ordinal: int | None
    """The key of a root's conversation, and its place there, from 1."""
    is_interrupted: bool | None
    """Whether it may start no new call, since a new message is to take its tree's place."""
    notify: str | None
    forked_from: str | None
    family: str | None
    """A run and its forks share this, except for forks that were allowed to repeat its effects."""
    holds: str | None
    """The positions at which its flows were held and released. See `engine/run/fold.py`."""
    flow_state: str | None
    budget: str | None
    last_event: int
    last_read: int
    """The last event that the flow has seen."""
    last_step: int
    open_requests: int
    has_waits: bool | None
    """Whether some step may be put aside. Without this, each turn would have to look."""
    is_asleep: bool | None
    """Whether it is `running`, and nothing in it or below it goes on until a sleep ends."""
    parent_id: str | None
    root_id: str | None
    batch: str | None
    item: int | None
    """These four say where a child stands in its tree. A root has none of them."""
    reported: str | None
    """The `ItemRow.status` of which a child has last told its parent."""
    has_children: bool | None
    has_open_batches: bool | None
    has_halted_child: bool | None
    """Whether a child has come to wait or has paused, since this run last halted for one."""
    is_paused_below: bool | None
    """Whether it is `paused` only because its children are. It then goes on when they do."""
    deliveries: int
    """The number of its callbacks that have not ended."""
    woken_at: float | None = double()
    """When the coordinator was asked to run, or None if it has nothing to do. 0 means unsent."""
    due_at: float | None = double()
    """When its first timer or deadline passes."""
    attended_by: str | None
    attended_until: float = double()
    """Until then the run is reserved for the embedded process `attended_by`, not for workers."""
    created_at: float = double()
    updated_at: float = double()
    progressed_at: float | None = double()
    """When it last made progress. It has no index, which each turn would have to rewrite."""


class RevisionRow(Row, table=True):
    """A definition that an amendment in a run's log names, and that a fork may so need."""

    __tablename__ = "orchestrator_revisions"
    __table_args__ = (Index("orchestrator_revisions_by_definition", "definition"),)

    run_id: str = run_key()
    definition: str = Field(primary_key=True, foreign_key="orchestrator_definitions.digest")


class EventRow(Row, table=True):
    __tablename__ = "orchestrator_events"

    run_id: str = run_key()
    number: int = Field(primary_key=True)
    type: str
    scope: int
    time: float = double()
    after_read: int | None
    """The last event that the flows had read by then, or None for one that they made themselves."""
    data: str


class LabelRow(Row, table=True):
    __tablename__ = "orchestrator_labels"
    __table_args__ = (Index("orchestrator_labels_by_value", "key", "value"),)

    run_id: str = run_key()
    key: str = Field(primary_key=True)
    value: str


class TeamRow(Row, table=True):
    """A team that a worker has loaded, so that jobs can submit it by name."""

    __tablename__ = "orchestrator_teams"

    name: str = Field(primary_key=True)
    definition: str = Field(foreign_key="orchestrator_definitions.digest")
    origin: str


class StepRow(Row, table=True):
    __tablename__ = "orchestrator_steps"
    __table_args__ = (
        Index("orchestrator_steps_by_definition", "definition"),
        partial_index("steps_ready", "status = 'ready'", "queue", "rank", "sent_at"),
        partial_index("steps_unsent", "status = 'ready' AND sent_at = 0", *_LANE, "since"),
        partial_index("steps_running", "status = 'running'", "worker"),
        partial_index("steps_parked", "status = 'parked'", "due_at"),
    )

    run_id: str = run_key()
    number: int = Field(primary_key=True)
    type: str
    work: str
    scope: int
    definition: str = Field(foreign_key="orchestrator_definitions.digest")
    delivery: bool
    position: int
    """The last event that the step sees."""
    state_at: int | None
    """The last event of the state that it works on. With None, its next claim takes the newest."""
    clashes: str | None
    """The paths at which its changes to the state have clashed with others."""
    made_at: int
    ended_at: int | None
    """The run's last event when the step was made, and when it was done or cancelled."""
    queue: str
    rank: int
    tenant: str = tenant_name()
    since: float = double()
    """When it took its status."""
    status: str
    """ready, running, parked, asking (for a reply or a signal), sleeping, queued (behind another
    delivery), done, failed or cancelled."""
    epoch: int
    """Each claim raises this, which fences off the writes of all earlier claims."""
    attempt: int
    max_retries: int
    retries: int
    """The retries that were used since the step was made or resumed."""
    losses: int
    """The number of workers that died while running it, since its journal last grew."""
    timeout: float = double()
    worked: float = double()
    """The seconds that earlier claims of this attempt took."""
    outage_since: float | None = double()
    """When its model's provider went down."""
    sent_at: float | None = double()
    due_at: float | None = double()
    """When it wakes. With None, a parked step wakes when the run is resumed."""
    parked_for: str | None
    """What it waits for while it is parked until a time, in words, as JSON."""
    guesses: int | None
    """How often in a row it was put aside though some of its code might have gone on."""
    worker: str | None
    claim_token: str | None
    """This lets a claim whose acknowledgement was lost recognise itself."""
    claimed_at: float | None = double()
    lease_until: float | None = double()
    declined_by: str | None
    """The workers that lack its code."""


class CallRow(Row, table=True):
    """The journal, which is also the usage ledger: a row for each time that a call is started."""

    __tablename__ = "orchestrator_calls"

    run_id: str = run_key()
    step: int = Field(primary_key=True)
    place: str = Field(primary_key=True)
    """`2` for the step's second call, `2.1` for the first call made inside that one."""
    epoch: int = Field(primary_key=True)
    """The claim that started it, or 0 for a row which only says that the call was reached."""
    parent: str | None
    """The place of the function that made it, or None if its place is a name.

    This and the next six are what `engine/step/scheduler.py` knows of it."""
    task: str | None
    variant: str | None
    made_after: int | None
    turn: int | None
    cancelled_after: int | None
    exempt: bool | None
    attempt: int
    kind: str
    name: str
    agent: str
    request: str
    effect: str | None
    """`once` calls that would do the same thing in one task or chat have the same digest here."""
    outcome: str | None
    """At most one row of a place has one."""
    forgotten: str | None
    """The outcome that a retry has forgotten, kept so that its error can be shown."""
    failed: bool
    in_doubt: bool
    """Whether this is a `once` call that may have taken effect, and has no outcome."""
    model_calls: int
    input_tokens: int = Field(sa_type=BigInteger)
    output_tokens: int = Field(sa_type=BigInteger)
    cost_usd: float | None = double()
    estimated_tokens: int | None = Field(sa_type=BigInteger)
    estimated_usd: float | None = double()
    """A budget counts these two estimates for a request that was sent and never answered."""
    started_at: float = double()
    finished_at: float | None = double()
    finished_after: int | None
    """The run's last event when its outcome was stored, not counting its own."""
    due_at: float | None = double()
    """When a sleep ends, or a wait for a signal times out."""


class SignalRow(Row, table=True):
    __tablename__ = "orchestrator_signals"
    __table_args__ = (
        Index("orchestrator_signals_by_id", "run_id", "id"),
        partial_index("signals_untaken", "step IS NULL", "run_id", "name", "number"),
    )

    run_id: str = run_key()
    number: int = Field(primary_key=True)
    """The id of the event that holds its data."""
    name: str
    id: str
    step: int | None
    place: str | None
    """`step` and `place` name the call that has taken it."""


class RequestRow(Row, table=True):
    __tablename__ = "orchestrator_requests"
    __table_args__ = (partial_index("requests_open", "status = 'open'", "run_id"),)

    run_id: str = run_key()
    id: str = Field(primary_key=True)
    status: str
    """open, answered or withdrawn."""
    opened: int
    answered: int | None
    """`opened` and `answered` are the ids of the events that hold the texts."""
    scope: int
    deadline: float | None = double()
    step: int | None
    place: str | None
    """The call that waits for the answer, if it isn't the flow that asked."""


class RateRow(Row, table=True):
    __tablename__ = "orchestrator_rates"

    key: str = Field(primary_key=True)
    used: str


class MemoryRow(Row, table=True):
    """Something that a crew remembers. It outlives the run that wrote it."""

    __tablename__ = "orchestrator_memories"
    __table_args__ = (Index("orchestrator_memories_by_age", "tenant", "scope", "created_at"),)

    key: str = Field(primary_key=True)
    tenant: str = tenant_name()
    scope: str
    run_nonce: str
    data: str
    created_at: float = double()


class WorkerRow(Row, table=True):
    __tablename__ = "orchestrator_workers"

    id: str = Field(primary_key=True)
    alive_until: float = double()
    queues: str
    slots: int
    started_at: float = double()
    schema_version: str


(metadata,) = {
    table.metadata
    for table in (
        tree_tables.batches,
        tenant_tables.tenants,
        conversation_tables.conversations,
        file_tables.files,
    )
}
"""It has the tables of all those modules."""
definitions = metadata.tables["orchestrator_definitions"]
runs = metadata.tables["orchestrator_runs"]
revisions = metadata.tables["orchestrator_revisions"]
events = metadata.tables["orchestrator_events"]
labels = metadata.tables["orchestrator_labels"]
teams = metadata.tables["orchestrator_teams"]
steps = metadata.tables["orchestrator_steps"]
calls = metadata.tables["orchestrator_calls"]
signals = metadata.tables["orchestrator_signals"]
requests = metadata.tables["orchestrator_requests"]
rates = metadata.tables["orchestrator_rates"]
memories = metadata.tables["orchestrator_memories"]
workers = metadata.tables["orchestrator_workers"]
