"""Installed as users install it: into an empty environment, far from the checkout."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import zipfile
from importlib.util import cache_from_source
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.processes import ROOT
from tests.support.servers import find_program


@pytest.mark.timeout(900)
def test_it_works_from_a_wheel_and_from_a_git_url(
    shell, tmp_path, monkeypatch, postgres_url, redis, package_index
):
    """One test, so that the dependencies are installed once."""
    monkeypatch.delenv("PYTHONPATH")
    python, orchestrator = tmp_path / "env/bin/python", tmp_path / "env/bin/orchestrator"

    def pip(*arguments):
        command = (sys.executable, "-m", "pip", "--python", python, *arguments)
        shell.spawn(*command, env=package_index).finish(timeout=600)

    def starts_a_project(folder):
        shell.spawn(orchestrator, "init", folder).finish()
        tested = shell.spawn(python, "-m", "unittest", "discover", folder).finish()
        assert "Ran 1 test" in tested.stderr
        dry_run = ("run", f"{folder}/team.yaml", "-i", "topic=bees", "--model", "echo")
        assert "bees" in shell.spawn(orchestrator, *dry_run).finish().stdout

    shell.spawn(sys.executable, "-m", "build", "-w", "-o", "dist", ROOT, env=package_index).finish()
    [wheel] = (tmp_path / "dist").iterdir()
    shell.spawn(sys.executable, "-m", "venv", "--without-pip", "env").finish()
    if not os.environ.get("TEST_COLD_STARTS"):
        link_dependencies(wheel, *tmp_path.glob("env/lib/python*/site-packages"))
    pip("install", "--no-compile", wheel)
    starts_a_project("from-wheel")
    assert "`console` extra" in shell.spawn(orchestrator, "serve").finish(2).stderr

    shutil.copytree(ROOT / "examples/source_review", "project")
    run = (orchestrator, "run", "project/team.yaml", "-i", "folder=project")
    embedded = shell.spawn(*run).finish()
    with monkeypatch.context() as distributing:
        distributing.setenv("ORCHESTRATOR_BROKER_URL", redis.url)
        worker = shell.spawn(orchestrator, "worker", "project/team.yaml").until_it_says("is ready")
        distributed = shell.spawn(*run).finish()
        worker.kill()

    assert embedded.stdout == distributed.stdout
    assert embedded.stdout.startswith("4 functions in 1 files under project")
    names = zipfile.ZipFile(wheel).namelist()
    assert "orchestrator/py.typed" in names
    assert {name.partition("/")[0] for name in names if "dist-info" not in name} == {
        "orchestrator",
        "orchestrator_workers",
    }

    pip("uninstall", "--yes", "orchestrator")
    assert not orchestrator.exists()
    pip("install", "--no-compile", f"git+{committed_copy(tmp_path / 'repository').as_uri()}")
    starts_a_project("from-git")


def link_dependencies(wheel, site_packages):
    """Lend the environment our copies of what the wheel declares, and of nothing else.

    pip still checks each one, but it has no need to download them, nor Python to compile them.
    """
    [metadata] = (path for path in zipfile.Path(wheel).iterdir() if "dist-info" in path.name)
    for name in {name for name, _ in needed_by(importlib.metadata.PathDistribution(metadata))}:
        for file in importlib.metadata.files(name):
            if file.parts[0] == ".." or file.suffix == ".pyc":
                continue
            for path in [file, cache_from_source(file)] if file.suffix == ".py" else [file]:
                link, ours = site_packages / path, file.dist.locate_file(path)
                if ours.exists() and not link.exists():
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(ours)


def needed_by(project):
    """Return the distributions that it needs, directly or not, each paired with its extras."""
    found, unread = set(), [(project, "")]
    while unread:
        distribution, extra = unread.pop()
        for needed in map(Requirement, distribution.requires or ()):
            if not needed.marker or needed.marker.evaluate({"extra": extra}):
                new = {(needed.name, each) for each in ("", *needed.extras)} - found
                found |= new
                unread += [(importlib.metadata.distribution(name), each) for name, each in new]
    return found


def committed_copy(folder: Path) -> Path:
    """The working tree as a commit of it would be, so that edits are tested before they are one."""
    git = find_program("git", "git")
    who = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    subprocess.run([git, "init", "--quiet", folder], check=True)
    for command in (("add", "--all"), ("commit", "--quiet", "--no-verify", "--message", "Test")):
        places = (f"--git-dir={folder}/.git", f"--work-tree={ROOT}")
        subprocess.run([git, *who, *places, *command], check=True, cwd=ROOT)
    return folder
