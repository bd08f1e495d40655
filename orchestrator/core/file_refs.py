"""What stands for a file in events, journals and prompts. The bytes are stored apart, once."""

import re
from collections.abc import Callable
from typing import Self

from pydantic import BaseModel, Field, PrivateAttr

MEDIA_TYPE = r"[a-z0-9][a-z0-9.+_-]{0,126}/[a-z0-9][a-z0-9.+_-]{0,126}"
PICTURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}
"""The images that models take and browsers only draw, each with how its bytes begin."""

PDF = "application/pdf"
_OFFICE = ("vnd.openxmlformats-officedocument.", "msword", "vnd.ms-excel", "vnd.ms-powerpoint")
_TEXT_TYPES = (
    *("json", "jsonl", "xml", "yaml", "x-yaml", "toml", "x-ndjson", "javascript", "sql", "rfc822"),
    *("x-sh", "x-ruby", "x-httpd-php", "x-tex", "x-latex", "x-subrip", "typescript", "graphql"),
)
_CHARACTERS_A_PICTURE = 4500
"""About 1,500 tokens. Providers scale a picture down, so its bytes say little."""
_BYTES_A_CHARACTER = 10
"""For a document that isn't text, at about 50 KB and 1,500 tokens a page."""
_MOST_CHARACTERS = 150_000
"""A larger document is most often a scan, whose bytes are pictures of a few pages."""


class FileRef(BaseModel, frozen=True):
    """A stored file, without its bytes."""

    digest: str = Field(pattern="^[0-9a-f]{64}$")
    """The SHA-256 of the bytes, in hex."""
    media_type: str = Field(pattern=f"^{MEDIA_TYPE}$")
    name: str = Field("", max_length=255, pattern=r"^[^\x00-\x1f]*$")
    size: int
    """In bytes."""
    _read: Callable[[], bytes] | None = PrivateAttr(None)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FileRef) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.digest)

    @property
    def read(self) -> Callable[[], bytes] | None:
        """What gives the bytes, for a file that is on its way to being stored."""
        return self._read

    def carrying(self, read: Callable[[], bytes] | None) -> Self:
        copy = self.model_copy()
        copy.__pydantic_private__ = {"_read": read}
        return copy

    def bare(self) -> Self:
        """The reference alone, for what may stay in a cache."""
        return self.carrying(None)

    @property
    def is_text(self) -> bool:
        """Whether a model is sent it as text, which every model takes. An SVG is."""
        kind, _, subtype = self.media_type.partition("/")
        return kind == "text" or subtype.rpartition("+")[2] in _TEXT_TYPES

    @property
    def is_picture(self) -> bool:
        return self.media_type in PICTURES

    @property
    def is_common(self) -> bool:
        """Whether every provider's wire has a form for it."""
        return self.is_text or self.media_type in (*PICTURES, PDF)

    @property
    def is_office(self) -> bool:
        return self.media_type.removeprefix("application/").startswith(_OFFICE)

    @property
    def label(self) -> str:
        """How a text mentions it."""
        return f"[file: {self.name or self.digest[:8]}, {self.media_type}]"

    @property
    def weight(self) -> int:
        """An estimate of the room that it takes in a prompt, in characters."""
        if self.is_text:
            return self.size
        pages = 0 if self.is_picture else self.size // _BYTES_A_CHARACTER
        return min(max(pages, _CHARACTERS_A_PICTURE), _MOST_CHARACTERS)


def picture_type(data: bytes) -> str | None:
    """The media type of these bytes, if they are one of the `PICTURES`."""
    return next((kind for kind, start in PICTURES.items() if re.match(start, data, re.S)), None)
