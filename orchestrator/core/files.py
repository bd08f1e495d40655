"""Images and documents, and how they travel inside users' values.

As JSON a file is a *marker*, `{"$file": {…its reference…}}`. Whoever stores such JSON writes it
inside `collecting`, and keeps the files that this finds. It is read back inside `reading`.
"""

import contextlib
import hashlib
import mimetypes
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

from pydantic_core import SchemaSerializer, core_schema

from orchestrator.core.errors import UsageError
from orchestrator.core.file_refs import MEDIA_TYPE, PDF, FileRef, picture_type

MAX_BYTES = 20_000_000
MOST_AT_ONCE, MAX_BYTES_AT_ONCE = 100, 50_000_000
"""The limits on the files of one message, or of one result for a model."""
NOT_SUPPORTED, NOT_FOUND = "FILE_NOT_SUPPORTED", "FILE_NOT_FOUND"

_MARKER = "$file"
_LONGEST_NAME = 255
_ALIASES = {"image/jpg": "image/jpeg"}
_OFFICE = "application/vnd.openxmlformats-officedocument"
_BY_SUFFIX = {  # not every system knows these
    ".md": "text/markdown",
    ".rs": "text/x-rust",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
}

_found: ContextVar[list[FileRef] | None] = ContextVar("files_found", default=None)
_opener: ContextVar[Callable[[FileRef], "File"] | None] = ContextVar("file_opener", default=None)


class File:
    """An image or a document, for a run's `files` or as a tool's result."""

    __pydantic_serializer__: SchemaSerializer

    def __init__(self, data: bytes, media_type: str, name: str = "") -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise UsageError(
                f"a File takes bytes, not a {type(data).__name__}. Use File.from_path for a path, "
                "and .encode() for text."
            )
        name, content = _checked_name(name), bytes(data)
        _check_size(name, len(content))
        stated = _checked_media_type(media_type)
        # Providers reject a JPEG that is called a PNG, as many are.
        actual = picture_type(content) if stated.startswith("image/") else None
        digest = hashlib.sha256(content).hexdigest()
        self._ref = FileRef(
            digest=digest, media_type=actual or stated, name=name, size=len(content)
        )
        self._read: Callable[[], bytes] = lambda: content

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], media_type: str | None = None) -> Self:
        """Read a file now. Unless it is given, its media type is told from its name or content."""
        path = Path(path)
        try:
            _check_size(path.name, path.stat().st_size or 1)  # a pipe has no size
            with path.open("rb") as opened:
                data = opened.read(MAX_BYTES + 1)
        except OSError as error:
            message = f"the file {str(path)!r} can't be read ({error.strerror}). Check its path."
            raise UsageError(message, code=NOT_FOUND) from None
        return cls(data, media_type or media_type_of(path.name, data), path.name)

    @classmethod
    def stored(cls, ref: FileRef, read: Callable[[], bytes]) -> Self:
        """A file whose bytes are read only if they are asked for."""
        file = cls.__new__(cls)
        vars(file).update(_ref=ref.bare(), _read=read)
        return file

    @property
    def data(self) -> bytes:
        return self._read()

    @property
    def media_type(self) -> str:
        return self._ref.media_type

    @property
    def name(self) -> str:
        return self._ref.name

    @property
    def size(self) -> int:
        return self._ref.size

    @property
    def ref(self) -> FileRef:
        """Its reference, which carries the bytes along until they are stored."""
        return self._ref.carrying(self._read)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and self._ref == other._ref

    def __hash__(self) -> int:
        return hash(self._ref)

    def __repr__(self) -> str:
        return (
            f"<File {self.name or self._ref.digest[:8]!r}, {self.media_type}, {self.size:,} bytes>"
        )

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return File, (self.data, self.media_type, self.name)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return _SCHEMA

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: Any) -> dict[str, Any]:
        return {"type": "object", "title": "File", "required": [_MARKER]}


def media_type_of(name: str, data: bytes) -> str:
    """A guess from a file's content or name. Any other UTF-8 is plain text."""
    by_name, packing = mimetypes.guess_type(name)
    by_content = PDF if data.startswith(b"%PDF-") else picture_type(data)
    known = by_content or _BY_SUFFIX.get(Path(name).suffix.lower())
    if known := known or (None if packing else by_name):
        return known
    with contextlib.suppress(UnicodeDecodeError):
        if "\0" not in data.decode():
            return "text/plain"
    return "application/octet-stream"


def _check_size(name: str, size: int) -> None:
    what = f"the file {name!r}" if name else "the file"
    if size > MAX_BYTES:
        raise UsageError(
            f"{what} is over the limit of {MAX_BYTES // 10**6} MB. Shrink or split it, or give a "
            "tool its address.",
            code="TOO_LARGE",
        )
    if not size:
        raise UsageError(f"{what} is empty. Give one with content.")


def _checked_name(name: object) -> str:
    if not isinstance(name, str) or len(name) > _LONGEST_NAME:
        raise UsageError(f"a file's name must be text of at most {_LONGEST_NAME} characters.")
    return "".join(letter if letter.isprintable() else " " for letter in name)


def _checked_media_type(given: object) -> str:
    plain = given.partition(";")[0].strip().lower() if isinstance(given, str) else ""
    if not re.fullmatch(MEDIA_TYPE, plain):
        raise UsageError(f"{given!r:.80} is not a media type. Give one such as 'image/png'.")
    return _ALIASES.get(plain, plain)


def refs_of(given: object, what: str = "files") -> tuple[FileRef, ...]:
    """Check a caller's list of files, and give their references."""
    if not isinstance(given, list | tuple | None):
        raise UsageError(f"{what} must be a list, such as [File.from_path('scan.pdf')].")
    for each in (each for each in given or () if not isinstance(each, File | FileRef)):
        raise UsageError(
            f"{what} has a {type(each).__name__}. Give File.from_path(path) or "
            "File(data, media_type)."
        )
    refs = tuple(each.ref if isinstance(each, File) else each for each in given or ())
    if len(refs) > MOST_AT_ONCE or sum(ref.size for ref in refs) > MAX_BYTES_AT_ONCE:
        raise UsageError(
            f"{what} are over the limit of {MOST_AT_ONCE} files and {MAX_BYTES_AT_ONCE // 10**6} "
            "MB at once. Give fewer, or make each an item of a batch.",
            code="TOO_LARGE",
        )
    return refs


def missing(ref: FileRef) -> UsageError:
    return UsageError(
        f"{ref.label} is not stored for this tenant, or went with the last run that had it. "
        "Give the File itself.",
        code=NOT_FOUND,
    )


@contextlib.contextmanager
def collecting() -> Iterator[list[FileRef]]:
    """Gives a list of the files that are written as JSON within the block, once it has ended."""
    found: list[FileRef] = []
    token = _found.set(found)
    try:
        yield found
    finally:
        _found.reset(token)
        found[:] = dict.fromkeys(found)


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    """For JSON whose files nobody would keep: raises ValueError if the block has written one."""
    with collecting() as found:
        yield
    if found:
        raise ValueError(f"it has {found[0].label}, which only a tool or a workflow can return")


@contextlib.contextmanager
def reading(opener: Callable[[FileRef], File]) -> Iterator[None]:
    """Within the block, pydantic makes a `File` of a marker."""
    token = _opener.set(opener)
    try:
        yield
    finally:
        _opener.reset(token)


def among(refs: Sequence[FileRef]) -> Callable[[FileRef], File]:
    """An opener for checks, which never need the bytes."""

    def opener(ref: FileRef) -> File:
        if ref not in refs:
            raise ValueError(f"{ref.label} is not among the files that were given")
        return File.stored(ref, refs[refs.index(ref)].read or bytes)

    return opener


def marker_of(file: File) -> dict[str, Any]:
    if (found := _found.get()) is not None:
        found.append(file.ref)
    return {_MARKER: file.ref.model_dump()}


def ref_in(data: Any) -> FileRef | None:
    """The reference that `data` holds, if it is a marker."""
    with contextlib.suppress(ValueError):
        if type(data) is dict and data.keys() == {_MARKER}:
            return FileRef.model_validate(data[_MARKER])
    return None


def ref_named(given: object) -> FileRef:
    """The reference that a caller means, which may be a marker from an input or an output."""
    if ref := given if isinstance(given, FileRef) else ref_in(given):
        return ref
    raise UsageError(f"{given!r:.80} names no file. Give one of a message's `files`, or an output.")


def packed(value: Any) -> Any:
    """The value with a marker for each file in its lists and dicts."""
    return replaced(value, lambda part: marker_of(part) if isinstance(part, File) else part)


def unpacked(data: Any, convert: Callable[[FileRef], Any]) -> Any:
    """The data with what `convert` makes of each marker."""
    return replaced(data, lambda part: convert(ref) if (ref := ref_in(part)) else part)


def opened(data: Any) -> Any:
    """The data with a `File` for each marker. It is for use inside `reading`."""
    return unpacked(data, opener) if (opener := _opener.get()) else data


def refs_in(data: Any) -> set[FileRef]:
    found: set[FileRef] = set()
    unpacked(data, found.add)
    return found


def replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Replace parts of nested lists and dicts. A value in which none changes is not copied."""
    try:
        return _replaced(value, replace)
    except RecursionError:  # it can't be stored, which its caller will find and say
        return value


def _replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    if (new := replace(value)) is not value or type(value) not in (dict, list, tuple):
        return new
    old = value.values() if type(value) is dict else value
    parts = [_replaced(part, replace) for part in old]
    if all(one is other for one, other in zip(old, parts, strict=True)):
        return value
    return dict(zip(value, parts, strict=True)) if type(value) is dict else type(value)(parts)


def with_labels(text: str, refs: Iterable[FileRef]) -> str:
    """The text, and a mention of each file, for a reader that gets only words."""
    return " ".join(filter(None, [text, *(ref.label for ref in refs)]))


def _validated(value: Any) -> File:
    if isinstance(value, File):
        return value
    if (ref := ref_in(value)) and (opener := _opener.get()):
        return opener(ref)
    raise ValueError("a File is needed, and JSON alone can't give one here")


def _serialized(value: Any) -> Any:
    return marker_of(value) if isinstance(value, File) else value  # another member of a union


_SCHEMA = core_schema.no_info_plain_validator_function(
    _validated, serialization=core_schema.plain_serializer_function_ser_schema(_serialized)
)
File.__pydantic_serializer__ = SchemaSerializer(_SCHEMA)  # for where no annotation names it
