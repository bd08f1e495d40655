"""A command whose argument may be a negative number, which the parser would take for an option."""

import re
from typing import Any

from typer.core import TyperCommand

_NEGATIVE_NUMBER = re.compile(r"-\.?\d[\d.eE+-]*")


class TakesNegativeNumbers(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Letting every unknown option through would send a mistyped `--jsno` as the data. So a
        # first pass, without the numbers, refuses those.
        others = ["0" if _NEGATIVE_NUMBER.fullmatch(word) else word for word in args]
        self.make_parser(ctx).parse_args(others)
        ctx.ignore_unknown_options = True
        return super().parse_args(ctx, args)
