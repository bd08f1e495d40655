"""Changes to paths in the shared state: finding them, and telling whether they still apply."""

import marshal
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel

from orchestrator.core import jsontext

Path = tuple[str | int, ...]
ABSENT: Any = object()


class Edit(BaseModel, frozen=True):
    """One change to one path in the state."""

    op: Literal["set", "remove", "append", "splice", "default"]
    path: Path
    value: Any = None
    """For `append`, the new items. For `splice`, `[start, stop, items]`. For `default`, the empty
    list or dict that `setdefault` put there, which leaves alone one that is there by now."""
    was: str | None = None
    """The `mark` of the state that the edit was computed from. The run's log stores None."""

    @property
    def key(self) -> str:
        return str(self.path[0])

    @property
    def replaces(self) -> bool:
        return self.op not in ("append", "default")

    @property
    def checked_path(self) -> Path:
        """The path that must be unchanged. In a list it is the whole item, since items can move."""
        indexes = (at for at, part in enumerate(self.path) if isinstance(part, int))
        return self.path[: next(indexes, len(self.path)) + 1]

    def mark(self, state: dict[str, Any]) -> str:
        """A fingerprint of the part of the state that this edit depends on."""
        found = value_at(state, self.checked_path)
        if not self.replaces and not any(isinstance(part, int) for part in self.path):
            return type(self.value if found is ABSENT and self.op == "default" else found).__name__
        if found is ABSENT:
            return f"not in a {type(value_at(state, self.checked_path[:-1])).__name__}"
        try:
            return jsontext.digest(found)
        except (TypeError, ValueError):
            return "not data"

    def __str__(self) -> str:
        return self.key + subscript(self.path[1:])


def subscript(path: Path) -> str:
    return "".join(f"[{part!r}]" for part in path)


def prefixes_of(path: Path) -> list[Path]:
    """The path, and each one above it."""
    return [path[:length] for length in range(1, len(path) + 1)]


def value_at(data: Any, path: Path) -> Any:
    for part in path:
        if isinstance(part, str):
            data = dict.get(data, part, ABSENT) if isinstance(data, dict) else ABSENT
        else:
            data = data[part] if isinstance(data, list) and part < len(data) else ABSENT
    return data


def packed(data: Any) -> bytes:
    """Bytes by which to copy or compare data, many times faster than JSON.

    This version of the format gives equal data the same bytes. Most values that are not data raise
    ValueError.
    """
    return marshal.dumps(data, 2)


def appended(before: bytes, after: bytes, new: Any) -> list[Any]:
    """The items appended to a list, if that is its only change, found without unpacking it.

    A list is packed as `[`, its length in four bytes, and its items.
    """
    if before[:1] == after[:1] == b"[" and after.startswith(before[5:], 5):
        return list(new[int.from_bytes(before[1:5], "little") :])
    return []


def between(old: Any, new: Any, path: Path) -> Iterator[Edit]:
    """The edits that turn `old` into `new`. They are no larger than what differs."""
    if old is ABSENT or new is ABSENT:
        if old is not new:
            yield Edit(op="remove", path=path) if new is ABSENT else _set(path, new)
    elif packed(old) == packed(new):
        return
    elif type(old) is type(new) is dict and _keeps_its_order(old, new):
        for key in old | new:
            yield from between(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key))
    elif type(old) is type(new) is list:
        yield from _between_lists(old, new, path)
    else:
        yield _set(path, new)


def _set(path: Path, value: Any) -> Edit:
    return Edit(op="set", path=path, value=value)


def _keeps_its_order(old: dict[str, Any], new: dict[Any, Any]) -> bool:
    has_text_keys = all(type(key) is str for key in new)
    return has_text_keys and list(new) == [key for key in old | new if key in new]


def _between_lists(old: list[Any], new: list[Any], path: Path) -> Iterator[Edit]:
    differing: list[int] = []
    if packed(old) != packed(new[: len(old)]):
        pairs = enumerate(zip(old, new, strict=False))
        differing = [at for at, (one, other) in pairs if packed(one) != packed(other)]
    if len(new) < len(old) or len(differing) > max(1, len(old) // 2):
        yield from _spliced(old, new, differing[0] if differing else len(new), path)
        return
    for at in differing:
        yield from between(old[at], new[at], (*path, at))
    if len(new) > len(old):
        yield Edit(op="append", path=path, value=new[len(old) :])


def _spliced(old: list[Any], new: list[Any], start: int, path: Path) -> Iterator[Edit]:
    ends = zip(reversed(old[start:]), reversed(new[start:]), strict=False)
    shortest = min(len(old), len(new)) - start
    kept = next((n for n, pair in enumerate(ends) if packed(pair[0]) != packed(pair[1])), shortest)
    change = [start, len(old) - kept, new[start : len(new) - kept]]
    yield Edit(op="splice", path=path, value=change)


def apply(edit: Edit, state: dict[str, Any]) -> None:
    """Apply the edit in place. The state then holds the edit's own value, and not a copy."""
    holder: Any = state
    for part in edit.path[:-1]:
        holder = holder[part]
    last = edit.path[-1]
    match edit.op:
        case "set":
            holder[last] = edit.value
        case "remove":
            holder.pop(last, None)
        case "default":
            holder.setdefault(last, edit.value)
        case "append":
            holder[last].extend(edit.value)
        case "splice":
            start, stop, items = edit.value
            holder[last][start:stop] = items


def growth(edit: Edit, state: dict[str, Any]) -> int:
    """By how many bytes of JSON the edit would make the state grow, to within a few."""
    old, new = value_at(state, edit.path), edit.value
    if edit.op == "splice":
        old, new = old[new[0] : new[1]], new[2]
    elif edit.op == "append":
        return _size(new) - 1
    elif edit.op == "default" and old is not ABSENT:
        return 0
    label = _size(edit.path[-1]) + 2
    added = 0 if edit.op == "remove" else label + _size(new)
    return added - (0 if old is ABSENT else label + _size(old))


def _size(data: Any) -> int:
    return len(jsontext.encode(data))


def update_in_place(old: Any, new: Any) -> Any:
    """Return `new`, but reuse the lists and dicts of `old`, since a caller may refer to them."""
    if isinstance(old, dict) and isinstance(new, dict):
        merged = {key: update_in_place(old.get(key), value) for key, value in new.items()}
        old.clear()
        old.update(merged)
        return old
    if isinstance(old, list) and isinstance(new, list):
        old[:] = [*map(update_in_place, old, new), *new[len(old) :]]
        return old
    return new
