"""Where a task's output file is. Inputs may name it, but never lead out of its folder."""

import itertools
import os
import posixpath
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.definitions import placeholders
from orchestrator.core.text import safe

_LONGEST_NAME_BYTES = 255
_SEPARATOR = re.compile(r"[/\\]")
_PLAIN_NAME = re.compile(r"[a-z0-9]([a-z0-9_.@-]*[a-z0-9])?")


def folder_of_tenant(folder: str, tenant: str | None) -> str:
    """Each tenant has a folder inside, or one's `report.md` would replace another's."""
    if tenant is None:
        return folder
    if not _PLAIN_NAME.fullmatch(tenant):  # some file systems ignore case, and the last dot
        readable = re.sub(r"[^A-Za-z0-9-]", "_", tenant[:40])
        tenant = f"{readable}+{jsontext.digest(tenant)}"
    return posixpath.join(folder, tenant)


def output_path(folder: str, file: str, inputs: Mapping[str, Any], *, follow_links: bool) -> Path:
    """The absolute path that these two templates give. Raises ValueError if it must be refused."""
    place: Callable[[Path], str] = os.path.realpath if follow_links else os.path.abspath
    path = Path()
    for template in (folder, file):
        base = path
        fixed, filled = _parts(template, inputs)
        root, path = Path(place(base / fixed)), Path(place(base / fixed / filled))
        if not path.is_relative_to(root):
            raise _outside(filled, path, root, is_link=follow_links)
    if path == base or not path.is_relative_to(base):
        raise _outside(placeholders.fill(file, inputs), path, base, is_link=follow_links)
    return path


def _parts(template: str, inputs: Mapping[str, Any]) -> tuple[str, str]:
    """The path up to the first part that has a placeholder, and the rest with its inputs."""
    parts = template.split("/")
    filled = [placeholders.fill(part, inputs) for part in parts]
    for index, (part, text) in enumerate(zip(parts, filled, strict=True)):
        is_home = index == 0 and text.startswith("~")
        is_steered = is_home or {"", ".", ".."} & set(_SEPARATOR.split(text))
        if not _can_name_files(text):
            raise ValueError(f"{text!r:.80} can't name a file in the output folder. Change it.")
        if is_steered and placeholders.names(part):
            raise ValueError(
                f"the inputs turn {part!r} into {text!r:.80}, which is not a name in the output "
                "folder. Give a plain name: not empty or absolute, and with no '..' or '~'."
            )
    literal = len(list(itertools.takewhile(lambda part: not placeholders.names(part), parts)))
    fixed = "/".join([*filled[:literal], ""]) if literal else ""
    return os.path.expanduser(fixed), "/".join(filled[literal:])  # noqa: PTH111 - it never raises


def _can_name_files(text: str) -> bool:
    """Not by `isprintable`, which refuses the spaces and joiners of Japanese and Persian."""
    if safe(text) != text or re.search(r"[\t\n\u2028\u2029]", text):
        return False
    return max(map(len, text.encode().split(b"/"))) <= _LONGEST_NAME_BYTES


def _outside(name: str, path: Path, folder: Path, *, is_link: bool) -> ValueError:
    cure = "Remove the link on the way" if is_link else "Change it"
    return ValueError(
        f"{name!r:.80} leads to {path}, outside the output folder {folder}. "
        f"{cure}, or set `output_dir`."
    )
