"""Where things go in the task graph and the timeline. The templates draw them as SVG."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from rich.cells import cell_len, chop_cells

from orchestrator.queries.run_page import ClaimSpan

_BOX_WIDTH, _GAP_ACROSS, _GAP_DOWN = 200, 44, 22
_NAME_CELLS, _LINE_HEIGHT = 22, 17  # names are set in a font of fixed width
_NARROWEST_BAR = 0.6


@dataclass(frozen=True)
class Graph:
    places: dict[str, tuple[int, int]]
    names: dict[str, list[str]]
    """Each task's whole name, in lines that fit its box."""
    arrows: list[str]
    """Each arrow is an SVG path."""
    width: int
    height: int
    box: tuple[int, int]
    line_height: int = _LINE_HEIGHT


def graph(dependencies: Mapping[str, Sequence[str]]) -> Graph:
    """Place each task one column to the right of the last task that it needs."""
    needs = {task: [d for d in given if d in dependencies] for task, given in dependencies.items()}
    names = {task: _lines(task) for task in needs}
    tall = 53 + _LINE_HEIGHT * max(map(len, names.values()), default=1)
    across, down = _BOX_WIDTH + _GAP_ACROSS, tall + _GAP_DOWN
    columns: dict[str, int] = {}
    for task in TopologicalSorter(needs).static_order():
        columns[task] = max((columns[other] + 1 for other in needs[task]), default=0)
    filled: dict[int, int] = defaultdict(int)
    places = {}
    for task in needs:
        places[task] = (columns[task] * across + 2, filled[columns[task]] * down + 2)
        filled[columns[task]] += 1
    arrows = [_arrow(places[other], places[task], tall) for task in needs for other in needs[task]]
    width = max((x for x, _ in places.values()), default=0) + _BOX_WIDTH + 2
    height = max(filled.values(), default=0) * down
    return Graph(places, names, arrows, width, height, (_BOX_WIDTH, tall))


def _lines(name: str) -> list[str]:
    lines = [""]
    for word in re.split(r"(?<=[ _/-])", name):
        for piece in chop_cells(word, _NAME_CELLS):
            if cell_len(lines[-1] + piece) > _NAME_CELLS:
                lines.append("")
            lines[-1] += piece
    return lines


def _arrow(source: tuple[int, int], target: tuple[int, int], tall: int) -> str:
    x, y = source[0] + _BOX_WIDTH, source[1] + tall // 2
    end_x, end_y = target[0], target[1] + tall // 2
    path, gap = f"M{x} {y}", _GAP_ACROSS
    if end_x - x > gap:  # it passes other columns, between two rows and not behind a box
        lane = source[1] + tall + _GAP_DOWN // 2
        path += f" C{x + gap // 2} {y} {x + gap // 2} {lane} {x + gap} {lane} H{end_x - gap}"
        x, y = end_x - gap, lane
    return f"{path} C{x + 20} {y} {x + 16} {end_y} {end_x - 8} {end_y} H{end_x}"


@dataclass(frozen=True)
class Bar:
    span: ClaimSpan
    left: float
    width: float
    """`left` and `width` are percentages."""


@dataclass(frozen=True)
class Timeline:
    lanes: dict[str, list[list[Bar]]]
    """Each worker has a lane, with as many rows as it had steps at once."""
    seconds: float


def timeline(spans: Sequence[ClaimSpan]) -> Timeline:
    """Lay out the claims, which must be in the order of their starts."""
    lanes: dict[str, list[list[Bar]]] = defaultdict(list)
    seconds = max(((span.end - spans[0].start).total_seconds() for span in spans), default=0)
    scale = (100 - _NARROWEST_BAR) / max(seconds, 0.001)
    for span in spans:
        left = (span.start - spans[0].start).total_seconds() * scale
        width = max((span.end - span.start).total_seconds() * scale, _NARROWEST_BAR)
        rows, bar = lanes[span.worker], Bar(span, round(left, 2), round(width, 2))
        if free := next((row for row in rows if row[-1].span.end <= span.start), None):
            free.append(bar)
        else:
            rows.append([bar])
    return Timeline(dict(lanes), seconds)
