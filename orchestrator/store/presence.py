"""File locks by which embedded processes on one machine know at once that another has died."""

import contextlib
import getpass
import logging
import os
import tempfile
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from orchestrator.core import jsontext
from orchestrator.store import upkeep
from orchestrator.store.database import Database

logger = logging.getLogger(__name__)


class Presence:
    """One process's lock, in a file named after it. The system frees the lock when it dies.

    This only saves waiting out a lease, so a folder that can't be used is no error.
    """

    def __init__(self, database: Database, worker: str) -> None:
        self._file = _folder(database) / f"{worker}.lock"
        self._lock = FileLock(self._file, thread_local=False)
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire()
        except OSError as error:
            logger.debug("no lock file, so a restart will wait out the lease: %s", error)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._lock.release()
            self._file.unlink(missing_ok=True)


def revoke_leases_of_the_dead(database: Database, own: str | None = None) -> bool:
    """Revoke the leases of each process whose lock file is free. Returns whether there was one."""
    found = False
    for file in sorted(_folder(database).glob("*.lock")):
        if file.stem != own:
            # Timeout is an OSError too: that process is alive.
            with contextlib.suppress(OSError), FileLock(file, blocking=False):
                database.write(partial(upkeep.revoke, worker=file.stem))
                file.unlink(missing_ok=True)
                found = True
    return found


def is_dead(database: Database, worker: str) -> bool:
    """Whether that process's file is present and its lock is free. This changes nothing."""
    file = _folder(database) / f"{worker}.lock"
    return file.exists() and _is_held(file) is False


def survey(database: Database) -> dict[str, bool]:
    """Whether each process that has left a file is alive, even if it is frozen."""
    files = _folder(database).glob("*.lock")
    return {file.stem: held for file in files if (held := _is_held(file)) is not None}


def _is_held(file: Path) -> bool | None:
    """Whether the file is locked, or None if it can't be opened, as when it is another user's."""
    try:
        with FileLock(file, blocking=False):
            return False
    except Timeout:
        return True
    except OSError:
        return None


def _folder(database: Database) -> Path:
    if database.file:
        return database.file.with_name(f"{database.file.name}-locks")
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    return Path(tempfile.gettempdir(), f"orchestrator-{user}", jsontext.digest(str(database)))
