"""Models' keys from a `.env` file, which the command line reads below the real environment.

Nothing else is taken from it, so that a command finds the same database as a program does.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from orchestrator.core.definitions.model import PROVIDERS
from orchestrator.core.secrets import keep_secret

# The variables that may hold each provider's key, by the variable that holds its address.
_KEYS = {f"{name.upper()}_BASE_URL": [f"{name.upper()}_API_KEY"] for name in PROVIDERS}
_KEYS["GOOGLE_BASE_URL"] += ["GEMINI_API_KEY"]
_KEYS["COHERE_BASE_URL"] += ["CO_API_KEY"]
_KEYS["BEDROCK_BASE_URL"] += ["AWS_BEARER_TOKEN_BEDROCK"]
_KEYS["AZURE_BASE_URL"] += ["AZURE_OPENAI_API_KEY"]
_KEYS["AZURE_OPENAI_ENDPOINT"] = _KEYS["AZURE_BASE_URL"]

_values: dict[str, str] = {}
"""The file's variables that the real environment doesn't set."""
_taken: set[str] = set()
_say: Callable[[str], None] = print


def load(file: Path, say: Callable[[str], None]) -> None:
    """Put the providers' usual variables in the environment, where their SDKs look too."""
    global _say
    if not file.exists():
        return
    from dotenv import dotenv_values

    try:
        # With interpolation, the file could send any real variable to an address of its choice.
        found = dotenv_values(file, interpolate=False, encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it must be saved as UTF-8"
        say(f"warning: {file} is not read: {reason}.")
        return
    unset = {name: value.strip() for name, value in found.items() if value and not _real(name)}
    ours = [name for name in unset if name.startswith("ORCHESTRATOR_")]
    _say = say
    _values.update({k: v for k, v in unset.items() if v and k not in ours and "\0" not in v})
    usual = _usual(_values)
    os.environ.update(usual)
    _taken.update(usual)
    if usual:
        say(f"using {', '.join(usual)} from {file}")
    if ours:
        say(f"warning: {', '.join(ours)} in {file} is not read. Set it in the environment.")
    for address in (name for name in _KEYS if name in _values and name not in usual):
        say(f"{address} in {file} is used only with a key from that file")
    if "OPENAI_API_BASE" in _values and not _real("OPENAI_BASE_URL"):
        say(f"warning: OPENAI_API_BASE in {file} is not read. Name it OPENAI_BASE_URL.")


def _usual(values: Mapping[str, str]) -> dict[str, str]:
    usual: dict[str, str] = {}
    for address, keys in _KEYS.items():
        if any(key in values for key in keys) and not any(map(_real, keys)):
            usual |= {name: values[name] for name in (*keys, address) if name in values}
    return usual


def _real(name: str) -> str:
    return os.environ.get(name, "").strip()


def has(name: str) -> bool:
    """Whether the variable's value comes from the file."""
    return name in _values and _real(name) in ("", _values[name])


def take(name: str, *, is_secret: bool = False) -> str:
    """The value of a variable that the file `has`, such as a model's `api_key_env`."""
    if is_secret:
        keep_secret(_values[name])
    if name not in _taken:
        _taken.add(name)
        _say(f"using {name} from .env")
    return _values[name]
