"""The project that `init` writes for a new user. Its files are in `starter/`."""

import contextlib
import json
import os
import shlex
from pathlib import Path

from orchestrator.core.errors import UsageError
from orchestrator.teamfiles.file_schema import team_schema

_STARTER = Path(__file__).with_name("starter")
_SCHEMA = "team.schema.json"
_FILES = {
    "team.yaml": "a writer, and an editor who reviews",
    "tools.py": "the writer's tool",
    "test_team.py": "a test, on a scripted model",
    _SCHEMA: "completion and checks in your editor",
}


def write_project(folder: Path) -> None:
    """Write every file of the project, or none of them."""
    if taken := [name for name in _FILES if os.path.lexists(folder / name)]:
        raise UsageError(
            f"{folder.resolve()} already has {', '.join(taken)}, so nothing was written. "
            "Name a new folder: orchestrator init FOLDER"
        )
    written = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            with (folder / name).open("x", encoding="utf-8") as file:
                written.append(folder / name)
                file.write(_text_of(name))
    except OSError as error:
        for path in written:
            with contextlib.suppress(OSError):
                path.unlink()
        raise UsageError(
            f"{error.filename or folder} can't be written ({error.strerror}). Name another folder."
        ) from None


def next_steps(folder: Path) -> str:
    is_here = folder.resolve() == Path.cwd()
    run = "orchestrator run team.yaml -i topic=bees"
    return "\n".join(
        [
            f"Wrote a project in {folder.resolve()}:",
            *(f"  {name:<18}{purpose}" for name, purpose in _FILES.items()),
            "\nTry it, with no key:",
            *([] if is_here else [f"  cd {shlex.quote(str(folder))}"]),
            "  python -m unittest",
            f"  {run} --model echo",
            "\nThen on a real model:",
            "  export OPENAI_API_KEY=...",
            f"  {run}",
        ]
    )


def _text_of(name: str) -> str:
    if name == _SCHEMA:
        return json.dumps(team_schema(), indent=2) + "\n"
    return (_STARTER / name).read_text(encoding="utf-8")
