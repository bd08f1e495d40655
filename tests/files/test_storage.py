"""Files as values, and how long they are kept."""

from dataclasses import dataclass
from pathlib import Path

import pytest
import sqlalchemy as sa

from orchestrator import Agent, Client, ConflictError, File, RunError, UsageError, workflow
from orchestrator.core.files import MAX_BYTES
from orchestrator.testing import Crashed, replay
from tests.files.samples import DOT, LINE, PDF, is_copied, stored, times_sent


@dataclass
class Scan:
    page: File
    number: int


def typed(page: File) -> Scan:
    return Scan(page, 1)


def draw():
    return LINE


@workflow
def sizes(ctx):
    return [len(file.data) for file in (*ctx.files, ctx.call(draw))]


@workflow
def recalls(ctx, task: str):
    return [ctx.file(ref).size for said in ctx.history for ref in said.files]


@pytest.mark.isolated_client
def test_results_come_back_as_files_after_a_crash(client):
    made = []

    def untyped():
        made.append(1)
        return {"pages": [LINE, PDF]}

    @workflow
    def scans(ctx, page: File) -> File:
        pages, scan = ctx.call(untyped)["pages"], ctx.call(typed, page)
        ctx.call(draw)
        assert (pages, scan) == ([LINE, PDF], Scan(DOT, 1))
        return File(pages[1].data + scan.page.data, "application/pdf")

    client.crash("before", "tool", nth=3)
    with pytest.raises(Crashed):
        client.run(scans, inputs={"page": DOT}, run_id="r")
    output = client.get("r").wait().output

    assert (client.get("r").file(output).data, made) == (PDF.data + DOT.data, [1])
    assert not any(is_copied(client, file) for file in (DOT, LINE))


def test_bytes_go_with_the_last_run_of_their_tenant(database_url):
    with Client() as client:
        for run_id, tenant in (("a1", "a"), ("a2", "a"), ("b1", "b"), ("none", None)):
            client.run(sizes, files=[DOT], run_id=run_id, tenant=tenant)
        assert len(stored(client)) == 6

        client.erase("b")
        client.get("none").delete()
        fork = client.get("a1").fork(at=1)
        client.get("a1").delete()
        assert stored(client) == [("a", DOT.data), ("a", LINE.data)]
        client.get("a2").delete()
        assert stored(client) == [("a", DOT.data)]
        assert fork.wait().output == [DOT.size, LINE.size]

        client.prune(older_than=0)
        assert stored(client) == []


def test_a_fork_of_a_conversations_run_outlives_the_conversation(client):
    client.run(recalls, "One", files=[PDF], conversation="c")
    fork = client.get(client.run(recalls, "Two", conversation="c").run_id).fork(at=1)
    client.conversation("c").delete()

    assert (fork.wait().output, stored(client)) == ([PDF.size], [("", PDF.data)])


def test_a_digest_opens_nothing_of_another_tenant(client):
    client.run(sizes, files=[DOT], tenant="a")
    other = client.get(client.run(sizes, tenant="b").run_id)

    with pytest.raises(UsageError, match="not stored for this tenant"):
        _ = other.file(DOT.ref.bare()).data


def test_the_same_id_needs_the_same_files(client):
    first = client.run(sizes, files=[DOT], run_id="r")

    assert client.run(sizes, files=[DOT], run_id="r").output == first.output
    with pytest.raises(ConflictError, match="differs in its files"):
        client.submit(sizes, files=[PDF], run_id="r")
    assert ("", PDF.data) not in stored(client)


def test_a_file_is_refused_where_its_bytes_would_be_lost(client):
    @workflow(max_retries=0)
    def asks(ctx):
        return ctx.ask(Agent("ann", policy=lambda: {"page": DOT}), "Scan", output_type=dict)

    with pytest.raises(RunError, match="only a tool or a workflow can return"):
        client.run(asks)


def test_a_file_is_known_by_its_content_first():
    Path("photo.jpg").write_bytes(DOT.data)
    Path("scan.png").write_bytes(b"%PDF-1.7")
    Path("NOTES").write_text("Plain words")

    kinds = [File.from_path(name).media_type for name in ("photo.jpg", "NOTES", "scan.png")]

    assert kinds == ["image/png", "text/plain", "application/pdf"]


@pytest.mark.parametrize("name", ["complaint.eml", "job.rb", "main.rs", "run.sh", "paper.tex"])
def test_mail_and_source_code_go_to_a_model_as_text(name):
    Path(name).write_text("Plain words")

    assert File.from_path(name).ref.is_text


def test_bad_files_are_refused_with_a_cure(client):
    with Path("huge.pdf").open("wb") as huge:
        huge.truncate(MAX_BYTES + 1)
    mistakes = {
        "over the limit of 20 MB": lambda: File.from_path("huge.pdf"),
        "can't be read": lambda: File.from_path("absent.png"),
        "Use File.from_path": lambda: File("dot.png", "image/png"),
        "is empty": lambda: File(b"", "image/png"),
        "not a media type": lambda: File(b"x", "png"),
        "must be a list": lambda: client.submit(sizes, files=DOT),
        "has a str": lambda: client.submit(sizes, files=["dot.png"]),
        "limit of 100 files": lambda: client.submit(sizes, files=[DOT] * 101),
    }
    for words, mistake in mistakes.items():
        with pytest.raises(UsageError, match=words):
            mistake()


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_a_callers_transaction_keeps_or_leaves_its_files(postgres_url):
    engine = sa.create_engine(postgres_url.replace("postgresql:", "postgresql+psycopg:"))
    with Client() as client, engine.connect() as kept, engine.connect() as undone:
        old = client.run(sizes, files=[DOT]).run_id
        client.submit(sizes, files=[DOT], connection=kept, run_id="kept")
        client.submit(sizes, files=[DOT, PDF], connection=undone)

        client.get(old).delete()  # it must not wait for either
        kept.commit()
        undone.rollback()
        client.prune(older_than="1d")

        assert stored(client) == [("", DOT.data)]
        assert client.get("kept").files()[0].data == DOT.data
    engine.dispose()


def test_the_command_line_takes_files(shell, provider):
    provider.answer_with("Red")
    Path("dot.png").write_bytes(DOT.data)
    Path("desk.yaml").write_text("kind: swarm\nname: desk\nmodel: openai:x\nagents: {ann: {}}\n")

    shell.run("run", "desk.yaml", "Its colour?", "--file", "dot.png")
    absent = shell.run("submit", "desk.yaml", "Its colour?", "--file", "absent.png", code=2)

    assert times_sent(DOT, provider.requests[0]) == 1
    assert "'absent.png' can't be read" in absent.stderr


@pytest.mark.isolated_client
def test_a_recording_has_its_files_so_that_it_can_be_replayed(client):
    recording = client.get(client.run(sizes, files=[DOT], tenant="a").run_id).export()

    replayed = replay(recording, sizes)

    assert (replayed.differences, replayed.result.output) == ([], [DOT.size, LINE.size])


def test_a_stored_file_can_be_given_to_another_tenant(client):
    files = client.get(client.run(sizes, files=[PDF], tenant="a").run_id).files()

    client.run(sizes, files=files, tenant="b")
    client.erase("a")

    assert stored(client) == [("b", PDF.data), ("b", LINE.data)]
