"""What a provider's failure means for the step that met it."""

from orchestrator.core.errors import StepError
from orchestrator.core.events import Failure
from orchestrator.core.exchange import Overflow, Unavailable
from orchestrator.core.step import Park

REJECTED = "MODEL_REJECTED"

_TEMPORARY = (408, 409, 425, 429)
_GATEWAY_TIMEOUTS = (504, 524)  # the model behind the gateway may have gone on, and billed it
_OVERFLOWS = (
    *("context_length_exceeded", "maximum context length", "exceeds the context window"),  # OpenAI
    *("prompt is too long", "exceed context limit", "input is too long"),  # Anthropic, Bedrock
    *("exceed_context_size_error", "exceeds the available context size"),  # llama.cpp
    *("is longer than the model", "exceeds the maximum allowed length"),  # SGLang
    *("`max_new_tokens` must be <=", "`inputs` must have less than"),  # TGI, Together
    "exceeds the maximum number of tokens allowed",  # Gemini
    "contextwindowexceedederror",  # LiteLLM
    "exceeds the context length",  # Ollama
)
_SPENT = ("budget_exceeded", "key limit exceeded")  # LiteLLM, OpenRouter
_CROWDED = ("openrouter_in_flight_budget",)  # a 402, with credit left
_MODERATED = ("moderation", "flagged", "guardrail")  # a 403, with a good key


def of_status(
    status: int,
    what: str,
    retry_after: float | None = None,
    *,
    said: str = "",
    key_cure: str = "Set a valid key",
) -> BaseException:
    """The error to raise for an HTTP status.

    `what` says which model failed and how. `said` is the provider's whole answer.
    """
    words = (said or what).lower()

    def says(signs: tuple[str, ...]) -> bool:
        return any(sign in words for sign in signs)

    if status == 402 and says(_CROWDED):
        return Unavailable(what, retry_after)
    if status == 402 or says(_SPENT):
        return Park(cause=Failure(code="MODEL_QUOTA", message=f"{what} Add credit, and resume."))
    if status == 403 and says(_MODERATED):
        return refusal(what)
    if status in (401, 403):
        cure = f"{key_cure} where the run executes, and resume."
        return Park(cause=Failure(code="MODEL_AUTH", message=f"{what} {cure}"))
    if status == 413 or says(_OVERFLOWS):
        return Overflow(what)
    if status >= 500 or status in _TEMPORARY:
        return Unavailable(what, retry_after, was_sent=status in _GATEWAY_TIMEOUTS)
    return StepError(f"{what} Check the model's name and settings.", code=REJECTED, retry=False)


def refusal(what: str) -> StepError:
    return StepError(f"{what} Reword the prompt.", code="MODEL_REFUSED", retry=False)
