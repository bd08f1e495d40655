"""Noticing that a server has cut the prompt and answered all the same, as Ollama does.

Ollama leaves out the oldest messages that don't fit its window, and then the start of what is
still too long. Its answer doesn't say so, but it counts only the tokens that it kept.
"""

import re
from collections.abc import Sequence
from itertools import accumulate
from urllib.parse import urlsplit

import openai

from orchestrator.core.exchange import ModelRequest, Turn, overhead, size
from orchestrator.core.text import UNSPACED
from orchestrator.models.providers import Endpoint

_PORT = 11434
_SMALLEST_CUT = 1024  # half of the smallest window that it has had by default
_SLACK = 8  # tokens that a cut always keeps
_DENSE, _USUAL, _SPARSE = 2, 3, 6  # bytes a token
_WINDOW_SECONDS = 5
# No usual tokenizer puts two of these into one token.
_PIECE = re.compile(rf"[{UNSPACED}]{{1,4}}|\d{{1,3}}|[^\W\d_{UNSPACED}][^\s\d!-@\[-`{{-~]{{0,15}}")


async def has_cut(
    request: ModelRequest, read: int, endpoint: Endpoint, client: openai.AsyncOpenAI
) -> bool:
    """Whether the server cut the prompt, given that it reported `read` prompt tokens."""
    total = _bytes(request.turns) + overhead(request)
    if not 0 < read < total // _DENSE:
        return False
    is_ollama = endpoint.provider == "ollama" or urlsplit(str(client.base_url)).port == _PORT
    window = await _window(client, endpoint.model) if is_ollama else None
    if window is None:
        # Some gateways leave cached tokens out of the count, so a low one alone proves nothing.
        is_suspect = read >= _SMALLEST_CUT and (is_ollama or _is_a_usual_window(read))
        return is_suspect and read < _fewest_tokens(request)
    if total // _DENSE <= window:
        return False
    if abs(read - window) <= _SLACK or read < _fewest_tokens(request):
        return True
    if total // _USUAL <= window:
        return False
    # The loss of a few old messages hides in the count, but then the last of them had no room.
    sizes = [_bytes([turn]) for turn in request.turns]
    few = (each for each, lost in zip(sizes, accumulate(sizes), strict=True) if lost < total // 2)
    return read < total // _SPARSE or read + max(few, default=0) // _USUAL > window


def _bytes(turns: Sequence[Turn]) -> int:
    """The turns' size in bytes, which make about as many tokens in any script."""
    wide = "".join(turn.text for turn in turns if not turn.text.isascii())
    return size(turns) - len(wide) + len(wide.encode(errors="replace"))


def _fewest_tokens(request: ModelRequest) -> int:
    texts = (request.instructions, *(turn.text for turn in request.turns))
    return sum(len(_PIECE.findall(text)) for text in texts)


def _is_a_usual_window(tokens: int) -> bool:
    """Whether the count is close to a power of two, as a whole or half window is."""
    return any(abs(tokens - 2**power) <= _SLACK for power in range(10, 21))


async def _window(client: openai.AsyncOpenAI, model: str) -> int | None:
    """The window with which the model is loaded. None if the server doesn't say."""
    url = f"{str(client.base_url).rstrip('/').removesuffix('/v1')}/api/ps"
    try:
        answer = await client.get(url, cast_to=object, options={"timeout": _WINDOW_SECONDS})
    except openai.APIError:  # a proxy in front of it need not pass this path on
        return None
    loaded = answer.get("models") if isinstance(answer, dict) else None
    names = (model.lower(), f"{model.lower()}:latest")
    windows = (each.get("context_length") for each in loaded or () if each["name"].lower() in names)
    return next(windows, None)
