"""Writing a task's output to its file."""

import contextlib
import os
from pathlib import Path
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.errors import StepError
from orchestrator.core.events import start_of
from orchestrator.core.step import Step
from orchestrator.teams.crew import events, work
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.paths import folder_of_tenant, output_path


def write_output(
    crew: Crew, job: work.WriteOutput, step: Step
) -> events.OutputWritten | events.OutputWithheld:
    name = crew.task(job.task).output_file
    if name is None:  # an amendment has removed it
        return events.OutputWritten(task=job.task, file="")
    folder = folder_of_tenant(crew.output_dir, step.tenant)
    try:
        file = output_path(folder, name, start_of(step.log).inputs, follow_links=True)
    except ValueError as error:
        raise StepError(str(error), code="OUTPUT_REFUSED", retry=False) from None
    if step.is_dry or step.replay:
        return events.OutputWithheld(task=job.task, file=str(file))

    draft = events.draft_at(step.log, job.draft)
    if is_json(file.name):
        text = _as_json(crew, draft)
    else:
        text = draft.output if isinstance(draft.output, str) else _indented(draft.output)
    _replace(file, text.encode(errors="backslashreplace"))
    return events.OutputWritten(task=job.task, file=str(file))


def is_json(file: str) -> bool:
    return file.lower().endswith(".json")


def json_in(text: str) -> str | None:
    """The JSON that a text is, or has in its one code block. Its numbers keep their spelling."""
    for candidate in (text, jsontext.without_fence(text)):
        with contextlib.suppress(ValueError):
            jsontext.decode_typed(candidate)
            return candidate
    return None


def _as_json(crew: Crew, draft: events.TaskDrafted) -> str:
    task, output = crew.task(draft.task), draft.output
    authors = (member for member in crew.members if member.name in (draft.agent, task.member))
    if task.output_type is not None or any(each.output_type is not None for each in authors):
        return _indented(output)

    def text_of(part: Any) -> str:
        return (json_in(part) if isinstance(part, str) else None) or _indented(part)

    if task.for_each and isinstance(output, list) and output:
        items = ",\n".join(text_of(item).strip() for item in output)
        return "[\n  " + items.replace("\n", "\n  ") + "\n]"
    return text_of(output)


def _indented(data: Any) -> str:
    return jsontext.portable(data, indent=2, ensure_ascii=False)


def _replace(file: Path, content: bytes) -> None:
    """A reader sees the old file or the whole new one, even if the machine stops."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with partial.open("xb") as stream:
            if file.is_file():
                partial.chmod(file.stat().st_mode)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
