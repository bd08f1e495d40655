"""How a reply ended: whole, at the token limit, with a refusal, or broken off."""

from typing import Literal

from pydantic_ai.messages import ModelResponse

Ending = Literal["stop", "length", "refusal", "broken"]

# Reasons that compatible servers give, and that the library passes on without a meaning.
_OF_REASON: dict[str, Ending] = {
    **dict.fromkeys(("max_tokens", "max_output_tokens", "model_length"), "length"),
    **dict.fromkeys(("model_context_window_exceeded", "token_limit"), "length"),
    **dict.fromkeys(("content_filtered", "guardrail_intervened", "refusal"), "refusal"),
    **dict.fromkeys(("recitation", "safety", "sensitive"), "refusal"),
    **dict.fromkeys(("abort", "aborted", "canceled", "cancelled", "interrupted"), "broken"),
    **dict.fromkeys(("failed", "network_error", "other", "timeout"), "broken"),
    **dict.fromkeys(("incomplete", "insufficient_system_resource", "max_messages"), "broken"),
    **dict.fromkeys(("malformed_function_call", "repetition"), "broken"),
}
_OF_MEANING: dict[str | None, Ending] = {
    "length": "length",
    "content_filter": "refusal",
    "error": "broken",
}


def stated_reason(response: ModelResponse) -> str:
    """The finish reason in the provider's own words, or "" if it gave none."""
    return str((response.provider_details or {}).get("finish_reason") or "")


def ending_of(response: ModelResponse) -> Ending:
    """How the provider says that its reply ended. A stream that just stops counts as `stop`."""
    if ending := _OF_MEANING.get(response.finish_reason):
        return ending
    if response.state != "complete":
        return "broken"
    return ending_for(stated_reason(response))


def ending_for(reason: str) -> Ending:
    reason = reason.lower()  # the library knows the usual ones only in lower case
    return _OF_MEANING.get(reason) or _OF_REASON.get(reason, "stop")
