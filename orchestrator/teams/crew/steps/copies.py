"""The dict behind `ctx.outputs`."""

from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.core import jsontext


class CopiedOnRead(dict[str, Any]):
    """A dict that copies each value when it is first read.

    Steps share the log, so a function must get copies. Making them all in advance would cost each
    task as much as all the tasks before it.
    """

    def __init__(self, shared: Mapping[str, Any]) -> None:
        super().__init__(shared)
        self._shared = shared

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        if isinstance(value, dict | list) and value is self._shared.get(name):
            value = self[name] = jsontext.plain(value)
        return value

    def __iter__(self) -> Iterator[str]:
        # With this defined, `dict(x)`, `{**x}`, `x | y` and `x.copy()` go through `__getitem__`.
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401 - this is `get`

    def setdefault(self, name: str, default: Any = None) -> Any:
        super().setdefault(name, default)
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        self.get(name)
        return super().pop(name, *default)

    def popitem(self) -> tuple[str, Any]:
        self.get(next(reversed(self), ""))
        return super().popitem()

    def values(self) -> Any:
        return dict(self).values()

    def items(self) -> Any:
        return dict(self).items()
