"""Files on a provider's wire, and the error for one that a model can't take."""

import codecs
import re
from collections.abc import Mapping, Sequence

from pydantic_ai.messages import BinaryContent, UserContent

from orchestrator.core.errors import StepError
from orchestrator.core.exchange import ModelRequest, Unavailable, files_in
from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import NOT_SUPPORTED
from orchestrator.models.failures import REJECTED

_ABOUT_FILES = re.compile(
    r"image|\bfile|pdf|document|vision|multi-?modal|media.type|content\W{0,6}(type|part|must)"
    r"|invalid message format",
    re.IGNORECASE,
)
_CURE = "Use a model that takes it, or convert the file. A function can read it from ctx.files."


def as_content(refs: Sequence[FileRef], contents: Mapping[str, bytes]) -> list[UserContent]:
    """Text goes as text, since many servers take no documents."""
    return [
        f"{ref.label}\n{_text_of(ref, contents[ref.digest])}\n[end of file]"
        if ref.is_text
        else BinaryContent(
            contents[ref.digest], media_type=ref.media_type, identifier=ref.name or None
        )
        for ref in refs
    ]


def _text_of(ref: FileRef, data: bytes) -> str:
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        message = f"{ref.label} is not UTF-8, at byte {error.start:,}. Save it as UTF-8."
        raise StepError(message, code=NOT_SUPPORTED, retry=False) from None


def refuse_unusable(request: ModelRequest, *, takes_office: bool) -> None:
    """Raise for a file that no model on this wire takes, before anything is sent or paid."""
    for ref in files_in(request.turns):
        if ref.is_text:
            _text_of(ref, request.contents[ref.digest])
        elif not (ref.is_common or (takes_office and ref.is_office)):
            kinds = f"PNG, JPEG, GIF, WebP, PDF{', Office documents' * takes_office} and text"
            message = f"{request.model.name} can't take {ref.label}, but at most {kinds}. {_CURE}"
            raise StepError(message, code=NOT_SUPPORTED, retry=False)


def blamed(request: ModelRequest, error: StepError | Unavailable) -> StepError | None:
    """The error to raise instead, if the provider has turned the request down for its files."""
    refs = list(dict.fromkeys(ref for ref in files_in(request.turns) if not ref.is_text))
    said = str(error).partition(" failed (")[2].rpartition(").")[0]
    # llama.cpp answers 500 to an image that its model has no eyes for, which is no outage.
    is_final = re.search("not support|unsupported", said, re.IGNORECASE) or (
        isinstance(error, StepError) and error.code == REJECTED
    )
    if not (refs and is_final and _ABOUT_FILES.search(said)):
        return None
    named = ", ".join(ref.label for ref in refs[-3:]) + ", …" * (len(refs) > 3)
    message = f"{request.model.name} did not take a request with {named} ({said}). {_CURE}"
    return StepError(message, code=NOT_SUPPORTED, retry=False)
