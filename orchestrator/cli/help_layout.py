"""How help is laid out."""

from collections import defaultdict
from typing import Any

from typer.core import TyperGroup


def examples(*commands: str) -> str:
    """Return the end of a command's help. The backspace keeps its lines from being wrapped."""
    title = "Example:" if len(commands) == 1 else "Examples:"
    return "\n".join(["\b", title, *(f"  orchestrator {command}" for command in commands)])


class Sections(TyperGroup):
    """This lists commands under headings. Typer does so only with rich, which is slow to import."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        sections = defaultdict(list)
        for name, command in self.commands.items():
            title = getattr(command, "rich_help_panel", "Commands")
            sections[title].append((name.ljust(width), command.get_short_help_str(limit=80)))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)
