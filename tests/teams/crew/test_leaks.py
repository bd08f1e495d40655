"""Dry runs leave nothing behind, and inputs choose no other folder or memory."""

from pathlib import Path

import pytest

from orchestrator import Agent, Crew, DefinitionError, GroupChat, RunError, Task, load_team


def writer(file="report.md", **options):
    agents = [Agent("ann", policy=lambda ctx: f"Recalled {len(ctx.memories)}")]
    return Crew("c", agents=agents, tasks=[Task("t", "Report", output_file=file)], **options)


def in_a_crew(crew):
    return Crew("outer", tasks=[Task("t", "Go", agent=crew)])


def in_a_chat(crew):
    return GroupChat("outer", agents=[crew, Agent("bob", policy=lambda: "Hi")], max_rounds=1)


PLACES = pytest.mark.parametrize("placed", [lambda crew: crew, in_a_crew, in_a_chat])


@PLACES
def test_a_dry_run_says_what_it_would_write_and_writes_nothing(client, placed):
    team = placed(writer("out/report.md", memory="acme"))

    dry = client.run(team.with_model("echo"), "Go")

    said = [e.data.describe() for e in client.get(dry.run_id).events() if "withheld" in e.type]
    assert said == [
        f"t: a real run would write {Path.cwd()}/out/report.md",
        "t: a real run would keep this in the memory 'acme'",
    ]
    assert not Path("out").exists()
    assert [client.run(team, "Go").output for _ in range(2)] == ["Recalled 0", "Recalled 1"]


@pytest.mark.parametrize(
    ("folder", "file", "value"),
    [
        (".", "reports/{x}.md", "../README"),
        (".", "reports/{x}.md", "/README"),
        (".", "reports/{x}/a.md", ""),
        (".", "reports/.{x}/a.md", "."),
        (".", "reports/{x}/a.md", "ann/../bob"),
        (".", "reports/{x}/../../a.md", "ann"),
        (".", "reports/{x}.md", "..\\README"),
        (".", "reports/{x}.md", "link/notes"),
        (".", "reports/{x}.md", "n" * 300),
        (".", "{x}", "~/notes.md"),
        ("reports/{x}", "a.md", "../elsewhere"),
        ("reports/{x}", "a.md", "link"),
        ("{x}", "a.md", "$HERE/elsewhere"),
        ("{x}", "a.md", "~"),
        ("{x}/elsewhere", "a.md", ""),
    ],
)
@PLACES
def test_an_input_cannot_lead_out_of_the_folder(client, placed, folder, file, value):
    Path("reports").mkdir()
    Path("reports/link").symlink_to("../elsewhere")
    inputs = {"x": value.replace("$HERE", str(Path.cwd()))}

    with pytest.raises(DefinitionError, match=r"output_file: .*output folder"):
        client.submit(placed(writer(file, output_dir=folder)), "Go", inputs=inputs)


def test_an_input_may_name_a_file_or_a_folder_inside(client, monkeypatch):
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    crew = writer("{year}/{name}{suffix}.md", output_dir="~/out/{who}")

    client.run(crew, inputs={"who": "Ann B.", "year": "2030/q1", "name": "a..b", "suffix": ""})

    assert Path("home/out/Ann B./2030/q1/a..b.md").read_text() == "Recalled 0"


def test_a_link_that_appears_later_is_refused_when_the_file_is_written(client):
    def link():
        Path("reports").mkdir()
        Path("reports/ann.md").symlink_to("../README.md")
        return "New"

    Path("README.md").write_text("Mine")
    crew = writer("reports/{x}.md").replace(agents=[Agent("ann", policy=link)])

    with pytest.raises(RunError, match="Remove the link"):
        client.run(crew, inputs={"x": "ann"})

    assert Path("README.md").read_text() == "Mine"


def with_memory(word):
    Path("team.yaml").write_text(f"kind: crew\nname: c\nmemory: {word}\nagents: {{a: {{}}}}")
    return load_team("team.yaml")


@pytest.mark.parametrize("word", ["off", "OFF", "No", "false", "'False'", '"off"', "None", "0"])
def test_memory_that_is_off_is_off(word):
    assert with_memory(word).memory is writer(memory=word.strip("'\"")).memory is None


@pytest.mark.parametrize("word", ["on", "Yes", "'true'"])
def test_memory_that_is_only_on_needs_a_scope(word):
    with pytest.raises(DefinitionError, match="name the scope"):
        with_memory(word)


@pytest.mark.parametrize("value", ["", " ", None, "None", []])
@PLACES
def test_an_empty_input_makes_no_scope_for_everyone(client, placed, value):
    with pytest.raises(DefinitionError, match="memory: the input 'id' is empty"):
        client.submit(placed(writer(memory="customer-{id}")), "Go", inputs={"id": value})


def test_an_input_can_turn_memory_off(client):
    crew = writer(memory="{scope}")

    assert {client.run(crew, inputs={"scope": "Off"}).output for _ in range(2)} == {"Recalled 0"}


@pytest.mark.parametrize("name", ["東京\u3000報告", "نمی\u200cشود", "10\xa0km"])
def test_the_spaces_and_joiners_of_any_script_may_name_a_file(client, tmp_path, name):
    task = Task("t", "Write", output_file="reports/{name}.md")
    crew = Crew("c", agents=[Agent("ann", policy=lambda: "x")], tasks=[task])

    client.run(crew, inputs={"name": name})

    assert (tmp_path / "reports" / f"{name}.md").read_text() == "x"
