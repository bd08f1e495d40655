"""What tokens cost, and how many a model takes."""

import functools
from datetime import datetime
from typing import Any

from orchestrator.core.definitions.model import ECHO, Model, Price, Usage


def usage_of(model: Model, used: Any) -> Usage:
    """The usage of one call. `used` has `input_tokens`, `output_tokens` and maybe cache counts."""
    tokens = {"input_tokens": used.input_tokens, "output_tokens": used.output_tokens}
    if (price := _own_price(model)) is not None:
        cost = _own_cost(price, used)
        is_known = any(tokens.values()) or not (price.input or price.output)
        return Usage(model_calls=1, cost_usd=cost if is_known else None, **tokens)
    # 0 means that the server reported no tokens.
    return Usage(model_calls=1, cost_usd=_listed_cost(model, used) or None, **tokens)


def has_price(model: Model) -> bool:
    return _own_price(model) is not None or _listed_cost(model, Usage()) is not None


def listed_window(model: Model) -> int | None:
    """The window of a well-known model."""
    listing = None if model.is_stand_in else _listing(model)
    return listing and listing.context_window


def _listing(model: Model) -> Any:
    """The model's entry in the price list, or None."""
    from genai_prices.data_snapshot import get_snapshot

    return _look_up(model.vendor, model.model_id, get_snapshot().timestamp)


@functools.lru_cache(maxsize=256)
def _look_up(vendor: str, model_id: str, list_date: datetime) -> Any:
    """The library searches its whole list anew each time for a model that isn't in it."""
    import genai_prices

    try:
        return genai_prices.calc_price(genai_prices.Usage(), model_id, provider_id=vendor).model
    except (LookupError, ValueError):
        return None


def _own_price(model: Model) -> Price | None:
    return Price(0, 0) if model.name == ECHO else model.price


def _own_cost(price: Price, used: Any) -> float:
    """The cost at the user's own price. The count of input tokens includes the cached ones."""
    read, written = (getattr(used, f"cache_{kind}_tokens", 0) for kind in ("read", "write"))
    parts: list[tuple[int, float]] = [
        (max(used.input_tokens - read - written, 0), price.input),
        (read, price.input * 0.1 if price.cache_read is None else price.cache_read),
        (written, price.input * 1.25 if price.cache_write is None else price.cache_write),
        (used.output_tokens, price.output),
    ]
    return sum(tokens * dollars for tokens, dollars in parts) / 1e6


def _listed_cost(model: Model, used: Any) -> float | None:
    import genai_prices

    if _listing(model) is None:
        return None
    if isinstance(used, Usage):
        used = genai_prices.Usage(input_tokens=used.input_tokens, output_tokens=used.output_tokens)
    try:
        found = genai_prices.calc_price(used, model.model_id, provider_id=model.vendor)
    except (LookupError, ValueError):
        return None
    return float(found.total_price)
