"""File locks by which processes on one machine know at once that another has died."""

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
from orchestrator.store.transaction import Transaction

logger = logging.getLogger(__name__)


class Presence:
    """One process's lock, in a file named after it. The system frees the lock when it dies.

    This only saves waiting out a lease, so a folder that can't be used is no error.
    """

    def __init__(self, database: Database, process: str) -> None:
        self._file = _folder(database) / f"{process}.lock"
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


def revoke_leases_of_the_dead(database: Database, *alive: str) -> bool:
    """Revoke the leases of each process whose lock file is free. Returns whether there was one.

    The files of those that are known to be `alive` are not tried.
    """
    found, folder = False, _folder(database)
    for process in sorted(_processes(folder).difference(alive)):
        file = folder / f"{process}.lock"
        # Timeout is an OSError too: that process is alive.
        with contextlib.suppress(OSError), FileLock(file, blocking=False):
            if database.write(partial(_revoke, process)):
                file.unlink(missing_ok=True)
            found = True
    return found


def _revoke(process: str, tx: Transaction) -> bool:
    """Returns whether that was all, since the server may not have ended its transactions yet."""
    upkeep.revoke(tx, process)
    return upkeep.newest_lease(tx, process) == upkeep.REVOKED


def is_alive(database: Database, process: str) -> bool:
    """Whether that process is on this machine, and holds its lock."""
    file = _folder(database) / f"{process}.lock"
    return file.exists() and _is_held(file) is True


def is_dead(database: Database, worker: str) -> bool:
    """Whether that process's file is present and its lock is free. This changes nothing."""
    file = _folder(database) / f"{worker}.lock"
    return file.exists() and _is_held(file) is False


def survey(database: Database) -> dict[str, bool]:
    """Whether each worker that has left a file has a live process, even if it is frozen."""
    found: dict[str, bool] = {}
    for process in _processes(folder := _folder(database)):
        if (held := _is_held(folder / f"{process}.lock")) is not None:
            worker = upkeep.worker_of(process)
            found[worker] = held or found.get(worker, False)
    return found


def _processes(folder: Path) -> set[str]:
    return {file.stem for file in folder.glob("*.lock")}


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
