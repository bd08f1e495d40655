"""The part of the schema that holds files. Events and journals have only references to them."""

from sqlalchemy import Index
from sqlmodel import Field

from orchestrator.store.rows import Row, double, partial_index, run_key


class FileRow(Row, table=True):
    """A file's bytes, once for each tenant that has it."""

    __tablename__ = "orchestrator_files"
    __table_args__ = (partial_index("files_loose", "loose_since IS NOT NULL", "loose_since"),)

    tenant: str = Field(primary_key=True)
    digest: str = Field(primary_key=True)
    loose_since: float | None = double()
    """The time since which it may be unused, so that a prune should check it again."""
    data: bytes


class FileUseRow(Row, table=True):
    """A run has this file. The bytes go with the last such row."""

    __tablename__ = "orchestrator_file_uses"
    __table_args__ = (Index("orchestrator_file_uses_by_file", "tenant", "digest"),)

    run_id: str = run_key()
    digest: str = Field(primary_key=True)
    tenant: str
    media_type: str
    name: str
    """This and the media type are those with which the run first met these bytes."""
    size: int
    created_at: float = double()


files = Row.metadata.tables["orchestrator_files"]
uses = Row.metadata.tables["orchestrator_file_uses"]
