"""Writing a task's output to its file."""

import json
import os
from pathlib import Path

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
    if step.is_dry:
        return events.OutputWithheld(task=job.task, file=str(file))

    output = events.draft_at(step.log, job.draft).output
    text = output if isinstance(output, str) else json.dumps(output, indent=2, ensure_ascii=False)
    _replace(file, text.encode(errors="backslashreplace"))
    return events.OutputWritten(task=job.task, file=str(file))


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
