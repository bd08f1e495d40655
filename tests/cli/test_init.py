import json
import shlex
import sys
from pathlib import Path

import pytest

from orchestrator import UsageError
from orchestrator.cli.scaffold import write_project
from orchestrator.teamfiles.file_schema import team_schema
from tests.support.provider import call


def test_every_step_that_init_suggests_works(shell, monkeypatch, provider):
    provider.script("Bees dance.", call("submit_review", decision="approved"))
    said = shell.run("init", "new/my team").stdout.partition("Try it")[2]
    cd, test, dry, _, real = (shlex.split(x) for x in said.splitlines() if x.startswith("  "))

    monkeypatch.chdir(cd[1])

    assert "Ran 1 test" in shell.spawn(sys.executable, *test[1:]).finish().stderr
    assert shell.run(*dry[1:]).stdout.startswith("[echo]")
    assert provider.requests == []
    assert shell.run(*real[1:]).stdout == "Bees dance.\n"
    assert "count_words" in provider.requests[0].tools


def test_the_team_file_points_editors_at_the_schema_beside_it(shell):
    assert "cd " not in shell.run("init").stdout

    modeline = Path("team.yaml").read_text().splitlines()[0]
    schema = Path(modeline.removeprefix("# yaml-language-server: $schema=")).read_text()
    assert schema == shell.run("schema").stdout
    assert json.loads(schema) == team_schema()


@pytest.mark.parametrize("make", [lambda p: p.write_text("mine"), lambda p: p.symlink_to("gone")])
def test_nothing_is_written_if_any_name_is_taken(tmp_path, make):
    make(Path("tools.py"))
    before = Path("tools.py").lstat()

    with pytest.raises(UsageError, match=r"already has tools\.py.*init FOLDER"):
        write_project(tmp_path)

    assert [path.name for path in tmp_path.iterdir()] == ["tools.py"]
    assert Path("tools.py").lstat() == before


def test_a_folder_that_cannot_be_made_is_named(shell):
    Path("notes").write_text("a file")

    assert "notes can't be written" in shell.run("init", "notes", code=2).stderr
