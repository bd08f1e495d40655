"""The rows of a CSV file, as spreadsheets and people save it.

The header is the row that names most of the team's inputs. Finding it also settles the separator,
so nothing is guessed from the values.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from orchestrator.teamfiles.documents import refusal
from orchestrator.teamfiles.rows.columns import Columns, Remarks, listed

# Decoded text never holds a lone surrogate. With one as the separator, a file has one column, and
# the commas in its lines are text.
_NO_SEPARATOR = "\ud800"
_SEPARATORS = (_NO_SEPARATOR, ",", ";", "\t", "|")
_SEP_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t ]*(?=\n)', re.I)
_LIKE_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2}\.\d{3}\s*")
_ROWS_SEARCHED = 30


@dataclass(frozen=True)
class _Record:
    line: int
    cells: list[str]
    follows_a_gap: bool

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


@dataclass(frozen=True)
class _Header:
    record: _Record
    separator: str
    above: list[_Record]


def csv_rows(text: str, columns: Columns, remarks: Remarks) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each row's first line, and its inputs."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    separators: tuple[str, ...] = _SEPARATORS
    if stated := _SEP_LINE.match(text):
        separators, text = (stated[1],), text[stated.end() :]
    stream = io.StringIO(text)
    if (header := _find_header(stream, separators, columns)) is None:
        return
    _check_header(header, columns, remarks)
    headings = [cell.strip() for cell in header.record.cells]
    while not headings[-1]:
        headings.pop()
    named = [heading or f"column {number}" for number, heading in enumerate(headings, 1)]
    keys = columns.keys(named, header.record.line)
    # Whoever typed a space after each of the header's commas did so in the rows too.
    is_spaced = all(cell.startswith(" ") for cell in header.record.cells[1 : len(keys)] or [""])
    for record in _records(stream, header.separator, skip_spaces=is_spaced):
        if record.line > header.record.line:
            _check_row(record, header, keys, columns, remarks)
            padded = itertools.chain(record.cells, itertools.repeat(""))
            cells = zip(keys, headings, padded, strict=False)
            kept = {key: cell for key, heading, cell in cells if heading or cell.strip()}
            _check_numbers(kept, record.line, header.separator, columns)
            yield record.line, columns.from_cells(kept)


def _records(
    stream: io.StringIO, separator: str, *, skip_spaces: bool = False, strict: bool = True
) -> Iterator[_Record]:
    """Yield the rows that aren't blank."""
    stream.seek(0)
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=skip_spaces, strict=strict)
    line, follows_a_gap = 1, False
    try:
        for cells in reader:
            if is_filled := any(map(str.strip, cells)):
                yield _Record(line, cells, follows_a_gap)
            line, follows_a_gap = reader.line_num + 1, not is_filled
    except csv.Error:
        raise refusal(
            "a quote in this row isn't closed, or text follows its closing quote. Put the whole "
            'value in quotes, and double those inside it: "a ""big"" one".',
            line,
        ) from None


def _find_header(
    stream: io.StringIO, separators: tuple[str, ...], columns: Columns
) -> _Header | None:
    def rank(header: _Header) -> tuple[int, ...]:
        record = header.record
        inputs = set(map(columns.input_for, record.cells)) - {None}
        is_at_the_top = len(header.above) < 2 or record.follows_a_gap
        return len(inputs), is_at_the_top, len(record.filled), -record.line, len(record.cells)

    candidates = []
    for separator in separators:
        first = [*itertools.islice(_records(stream, separator, strict=False), _ROWS_SEARCHED)]
        # With no name to go by, only a gap sets a title apart.
        after_gap = next((record for record in first[1:] if record.follows_a_gap), None)
        for at, record in enumerate(first):
            is_after_title = record is after_gap and not columns.required
            if at == 0 or is_after_title or any(map(columns.input_for, record.cells)):
                candidates.append(_Header(record, separator, first[:at]))
    return max(candidates, key=rank, default=None)


def _check_header(header: _Header, columns: Columns, remarks: Remarks) -> None:
    line, headings = header.record.line, header.record.filled
    found = set(map(columns.input_for, headings)) - {None}
    if missing := [name for name in columns.required if name not in found]:
        raise refusal(
            f"no column is named {listed(missing)}, which {columns.team_name!r} needs. This line "
            f"has {listed(headings)}. Rename a column, add a header line if there is none, or "
            "give one value for all rows on the command line.",
            line,
        )
    if not found and not columns.keeps_others:
        raise refusal(
            f"no column is named for an input of {columns.team_name!r} "
            f"({listed(columns.inputs) or 'it has none'}). Add a header line that names some.",
            line,
        )
    if not found:
        remarks.add(
            f"this line is taken as the header, though {columns.team_name!r} names none of "
            f"{listed(headings)}. Only its functions will see them, in `ctx.inputs`.",
            line,
        )
    if header.above and not header.record.follows_a_gap:
        last = header.above[-1]
        if len(last.filled) >= len(headings) and max(len(headings), len(header.above)) > 1:
            raise refusal(
                f"this could be a title or a row, since the header is on line {line}. Move a row "
                "below the header, or put a blank line between a title and the header.",
                last.line,
            )
    for title in header.above:
        said = " ".join(title.filled)
        remarks.add(f"{said!r:.80} is above the header, so it is skipped as a title.", title.line)


def _check_row(
    record: _Record, header: _Header, keys: list[str], columns: Columns, remarks: Remarks
) -> None:
    cells = record.cells
    if beyond := [cell for cell in cells[len(keys) :] if cell.strip()]:
        raise refusal(
            f"{beyond[0]!r:.60} is in a column that the header on line {header.record.line} "
            f"doesn't name. Name it, or put quotes around a value that holds {header.separator!r}.",
            record.line,
        )
    if lacking := keys[len(cells) :]:
        if needed := [key for key in lacking if key in columns.required]:
            raise refusal(
                f"this row ends before its {listed(needed)}. Give it {len(keys)} values with "
                f"{header.separator!r} between them, or remove it.",
                record.line,
            )
        remarks.add(
            "this row is shorter than the header, so its last cells are empty.", record.line
        )
    if cells[0].strip() == header.record.cells[0].strip() and record.filled == header.record.filled:
        if len(record.filled) > 1:
            raise refusal("this row repeats the header. Remove it.", record.line)
        remarks.add("this row repeats the header, and is run like any other.", record.line)


def _check_numbers(cells: dict[str, str], line: int, separator: str, columns: Columns) -> None:
    """Where spreadsheets save with semicolons, 1.500 is how they write 1500."""
    for key, text in cells.items():
        if key in columns.inputs and _LIKE_THOUSANDS.fullmatch(text):
            declared = columns.inputs[key]
            is_whole = declared.type.startswith("int")
            if declared.type and not declared.is_text and (separator == ";" or is_whole):
                whole = text.strip().replace(".", "")
                part = f"{float(text):g}" if whole.endswith("0") else f"{text.strip()}0"
                raise refusal(
                    f"the point in {text!r} could mark thousands or decimals. For {key!r}, write "
                    f"{whole} or {part}.",
                    line,
                )
