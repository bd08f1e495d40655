"""The version that a database's tables are at, and the refusal of a release that needs another."""

from orchestrator.core.errors import StorageError

VERSION_TABLE = "orchestrator_version"
STORED_VERSION = f"(SELECT version_num FROM {VERSION_TABLE})"
TOO_NEW = "FORMAT_TOO_NEW"


def refuse_other(database: object, found: str | None, needed: str | None) -> None:
    """Raise unless the schema that was found is the one needed. None matches any schema."""
    if found is None or needed is None or found == needed:
        return
    if found > needed:
        raise StorageError(
            f"the database {database} has schema {found}, which is newer than this release "
            f"knows ({needed}). Upgrade orchestrator, and start this program again.",
            code=TOO_NEW,
        )
    raise StorageError(
        f"the database {database} has schema {found}, and this release needs {needed}. "
        "Run `orchestrator migrate`.",
        code="SCHEMA_OUTDATED",
    )
