"""What stands for a file in events, journals and prompts. The bytes are stored apart, once."""

from pydantic import BaseModel

_TEXT_TYPES = ("json", "xml", "yaml", "x-yaml", "toml", "x-ndjson", "javascript", "sql")
_CHARACTERS_A_PICTURE = 4500
"""About 1,500 tokens. Providers scale a picture down, so its bytes say little."""
_BYTES_A_CHARACTER = 10
"""For a document that isn't text, at about 50 KB and 1,500 tokens a page."""


class FileRef(BaseModel, frozen=True):
    """A stored file, without its bytes."""

    digest: str
    """The SHA-256 of the bytes, in hex."""
    media_type: str
    name: str = ""
    size: int
    """In bytes."""

    @property
    def is_text(self) -> bool:
        """Whether a model is sent it as text, which every model takes. An SVG is."""
        kind, _, subtype = self.media_type.partition("/")
        return kind == "text" or subtype.rpartition("+")[2] in _TEXT_TYPES

    @property
    def is_picture(self) -> bool:
        return self.media_type.startswith("image/") and not self.is_text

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
        return max(pages, _CHARACTERS_A_PICTURE)
