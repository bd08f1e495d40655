"""Files as requests carry them: in base64, or as a `data:` URL."""

import base64

from orchestrator.core.errors import UsageError
from orchestrator.core.files import File, media_type_of


def decoded(data: str, media_type: str | None = None, name: str | None = None) -> File:
    """Where no media type is given, it is told from the name or the content."""
    if data.startswith("data:"):
        head, _, data = data.partition(",")
        media_type = media_type or head.removeprefix("data:").partition(";")[0]
    try:
        content = base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        what = f"the file {name!r:.80}" if name else "a file"
        raise UsageError(f"the data of {what} is not base64. Encode its bytes so.") from None
    return File(content, media_type or media_type_of(name or "", content), name or "")
