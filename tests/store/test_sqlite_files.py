"""SQLite files: who can read them, what a deletion leaves, and forks."""

import contextlib
import math
import multiprocessing
import os
import random
import shutil
import sqlite3
import stat
import threading
from pathlib import Path

import pytest
import sqlalchemy as sa

from orchestrator import Client, StorageError
from orchestrator.store import sqlite_files
from orchestrator.store.database import Database
from tests.support import functions
from tests.support.teams import chat_of, crew_of

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

CREW = crew_of(functions.echo)
FOLDER = Path(".orchestrator")
forking = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(folder):
    paths = [folder.absolute(), *folder.glob("runs.db*")]
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in paths}


@pytest.mark.parametrize("folder", [FOLDER, Path("made/for/us")], ids=["default", "named"])
def test_a_new_database_is_private(folder):
    with Client(database_url=None if folder == FOLDER else f"sqlite:///{folder}/runs.db") as client:
        client.run(CREW)

        assert modes(folder) == {
            **dict.fromkeys([folder.name, "runs.db-locks"], 0o700),
            **dict.fromkeys(["runs.db", "runs.db-wal", "runs.db-shm"], 0o600),
        }


def test_a_default_database_that_others_could_read_becomes_private():
    FOLDER.mkdir()
    earlier = sqlite3.connect(FOLDER / "runs.db")
    earlier.executescript("PRAGMA journal_mode=WAL; CREATE TABLE kept (a)")
    assert set(modes(FOLDER).values()) == {0o755, 0o644}

    with Client() as client:
        client.list()

    assert set(modes(FOLDER).values()) == {0o700, 0o600}
    earlier.close()


def test_a_file_that_the_user_made_keeps_its_mode():
    Path("shared").mkdir()
    Path("shared/runs.db").touch()

    with Client(database_url="sqlite:///shared/runs.db") as client:
        client.list()

        assert set(modes(Path("shared")).values()) == {0o755, 0o644}


@pytest.mark.parametrize("way", ["delete", "prune"])
def test_a_deleted_runs_text_is_in_no_file(client, way):
    sizes, chat = random.Random(0), chat_of(functions.echo)
    doomed = []
    for _ in range(8):
        doomed.append(client.run(chat, "diagnosis " * sizes.choice([1, 30, 900])).run_id)
        client.submit(chat, "weather " * sizes.choice([1, 30, 900]))

    if way == "prune":
        assert client.prune(0) == len(doomed)
    for run_id in doomed if way == "delete" else ():
        client.get(run_id).delete()

    stored = b"".join(path.read_bytes() for path in FOLDER.glob("runs.db*") if path.is_file())
    assert (b"weather" in stored, b"diagnosis" in stored) == (True, False)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_deletion_rebuilds_a_small_file_unless_it_has_the_users_tables(client, is_shared):
    run_id = client.run(CREW, "long " * 10_000).run_id
    with contextlib.closing(sqlite3.connect(FOLDER / "runs.db")) as theirs:
        if is_shared:
            theirs.execute("CREATE TABLE orders (name)")

        client.get(run_id).delete()

        assert (theirs.execute("PRAGMA freelist_count").fetchone()[0] > 0) == is_shared


@pytest.mark.parametrize("ending", [Client.close, lambda client: client.prune("1d")])
def test_a_large_file_is_rebuilt_at_the_start_and_the_end_of_a_burst(monkeypatch, ending):
    monkeypatch.setattr(sqlite_files, "_ALWAYS_REBUILT_BYTES", 0)
    monkeypatch.setattr(sqlite_files, "_REST_PER_SECOND_REBUILT", math.inf)

    def has_free_pages():
        with contextlib.closing(sqlite3.connect(FOLDER / "runs.db")) as theirs:
            return theirs.execute("PRAGMA freelist_count").fetchone()[0] > 0

    with Client() as client:
        first, second = (client.run(CREW, "long " * 10_000).run_id for _ in range(2))
        client.get(first).delete()
        assert not has_free_pages()
        client.get(second).delete()
        assert has_free_pages()

        ending(client)

        assert not has_free_pages()


def test_an_old_sqlite_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.26.0")

    with pytest.raises(StorageError, match=r"has SQLite 3\.26\.0.*3\.31 or later"):
        Client().list()


def test_a_client_follows_a_file_that_was_restored_under_it(client):
    client.submit(CREW, run_id="backed up")
    Path("backup").mkdir()
    source, backup = sqlite3.connect(FOLDER / "runs.db"), sqlite3.connect("backup/runs.db")
    source.backup(backup)
    source.close()
    backup.close()
    client.submit(CREW, run_id="taken back")

    shutil.rmtree(FOLDER)
    Path("backup").rename(FOLDER)
    client.submit(CREW, run_id="later")

    assert stored_ids(f"sqlite:///{FOLDER}/runs.db") == {"backed up", "later"}


def stored_ids(url):
    query = sa.text("SELECT id FROM orchestrator_runs")
    return Database(url).read(lambda tx: set(tx.execute(query).scalars()))


@pytest.mark.parametrize("own_client", [False, True])
@pytest.mark.slow
def test_a_forked_child_loses_no_submit_when_its_parent_closes(database_url, own_client):
    parent, began, closed = Client(), forking.Event(), forking.Event()

    def child():
        client = Client() if own_client else parent
        client.submit(CREW, run_id="before")
        began.set()
        assert closed.wait(60)
        client.submit(CREW, run_id="after")

    parent.submit(CREW, run_id="parent")
    process = forking.Process(target=child)
    process.start()
    assert began.wait(60)
    parent.submit(CREW, run_id="meanwhile")
    parent.close()
    closed.set()
    process.join()

    assert process.exitcode == 0
    assert stored_ids(database_url) == {"parent", "before", "meanwhile", "after"}


@pytest.mark.slow
def test_forks_amid_other_threads_transactions_harm_neither_side(database_url):
    client, done, accepted = Client(), threading.Event(), []

    def submit_until_done():
        while not done.is_set():
            accepted.append(client.submit(CREW).id)

    client.submit(CREW, run_id="first")
    submitter = threading.Thread(target=submit_until_done)
    submitter.start()
    children = {
        f"child {n}": forking.Process(
            target=client.submit, args=[CREW], kwargs={"run_id": f"child {n}"}
        )
        for n in range(4)
    }
    for child in children.values():
        child.start()
    done.set()
    submitter.join()
    client.close()
    for child in children.values():
        child.join(60)
        child.kill()

    assert [child.exitcode for child in children.values()] == [0] * 4
    assert stored_ids(database_url) == {"first", *children, *accepted}


@pytest.mark.slow
def test_a_child_that_closes_the_client_leaves_its_parents_run_alone(client, trace, background):
    trace.hold("job")
    result = background(client.run, crew_of(functions.work), inputs=trace.inputs, run_id="run")
    trace.reached("job")

    child = forking.Process(target=client.close)
    child.start()
    child.join()

    assert client._backend.row("run").attended_by is not None
    trace.release("job")
    assert (child.exitcode, result.result(60).status, trace.order) == (0, "completed", ["job"])
