"""Sharing a prompt's room among texts, so that a long one never crowds out a short one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from orchestrator.core.text import abridged

# Less of a text than this says nothing. With the limit on their number, it bounds a step's cost.
_LEAST_CHARACTERS = 100
_MOST_SHOWN = 1000


@dataclass(frozen=True)
class FittedTexts:
    """What a prompt has room for. Each part is oldest first."""

    texts: dict[str, list[str]]
    shortened: Sequence[str]
    omitted: Sequence[str]


def fit(names: Sequence[str], texts_of: Callable[[str], Sequence[str]], room: int) -> FittedTexts:
    """Shorten the longest texts until all fit. Omit the oldest only if even that is not enough."""
    kept: dict[str, Sequence[str]] = {}
    needed = 0
    for name in reversed(names[-_MOST_SHOWN:]):
        texts = texts_of(name)
        needed += sum(min(len(text), _LEAST_CHARACTERS) for text in texts)
        if needed > room and kept:
            break
        kept[name] = texts
    limit = _fair_limit([len(text) for texts in kept.values() for text in texts], room)
    return FittedTexts(
        texts={name: [abridged(text, limit) for text in kept[name]] for name in reversed(kept)},
        shortened=[name for name in reversed(kept) if max(map(len, kept[name])) > limit],
        omitted=names[: len(names) - len(kept)],
    )


def _fair_limit(sizes: Sequence[int], room: int) -> int:
    """The highest limit under which they all fit. What a short one leaves goes to the others."""
    left = room
    for fitted, size in enumerate(sorted(sizes)):
        if size > (share := left // (len(sizes) - fitted)):
            return share
        left -= size
    return room
