"""Generated run ids, and the search for one by its prefix."""

import re
import secrets
import string

from orchestrator.core.errors import UsageError
from orchestrator.store import searches
from orchestrator.store.transaction import Transaction

SHORTEST_PREFIX = 6
_IDS_TO_SHOW = 6
# A number or a word is far more likely to be the chosen id of a run that isn't there.
_PREFIX = re.compile(rf"(?=.*[a-f])(?=.*[0-9])[0-9a-f]{{{SHORTEST_PREFIX},}}")


def generated_id() -> str:
    """Return sixteen random hex digits.

    Letters and numerals alternate at first, so that no id which people choose, such as 104200,
    facade or c12345, is the prefix of one.
    """
    start = (secrets.choice(kind) for kind in ("abcdef", string.digits) * 2)
    return "".join(start) + secrets.token_hex(6)


def completed_id(tx: Transaction, prefix: str) -> str | None:
    """Return the one generated id with this prefix. An id that someone chose never matches."""
    if not _PREFIX.fullmatch(prefix):
        return None
    found = searches.generated_ids_that_begin(tx, prefix, _IDS_TO_SHOW)
    if len(found) > 1:
        message = f"ids such as {', '.join(found)} all begin so. Give more of one."
        raise UsageError(message, code="AMBIGUOUS_ID")
    return found[0] if found else None
