"""What to do about a run's error."""

from orchestrator.core.events import Failure

_CURES = {
    ("BUDGET_EXCEEDED",): "Resume it with a higher limit.",
    ("TENANT_BUDGET_EXCEEDED",): (
        "Raise its tenant's budget, or wait until that renews. The run then goes on by itself."
    ),
    ("PRICE_UNKNOWN", "USAGE_UNKNOWN"): (
        "Its budget can't be checked on this model. Amend the team with a price or another "
        "model (`orchestrator amend`), then resume."
    ),
    ("MODEL_AUTH", "MODEL_SETTINGS"): (
        "Set the provider's key and settings on the workers, restart them, then resume. "
        "A new key from an `api_key` function needs no restart."
    ),
    ("MODEL_QUOTA",): "Raise the quota or add credit at the provider, then resume.",
    ("MODEL_UNAVAILABLE",): "Resume once the provider is back.",
    ("CODE_NOT_FOUND",): (
        "Start a worker that has this code (`orchestrator worker CODE`). "
        "The run then goes on by itself."
    ),
    ("REPLAY_MISMATCH",): (
        "Make the function repeat the calls that it made before, restart the workers, then resume."
    ),
    ("WORKER_LOST",): (
        "Workers keep dying under this step. Check their memory and their logs, then resume."
    ),
    ("STEP_TIMEOUT",): (
        "Mend what hangs, or give the step more time with `orchestrator amend`, then resume."
    ),
    ("MODEL_OVERFLOW", "MODEL_REFUSED", "MODEL_REJECTED", "MAX_ITERATIONS_EXCEEDED"): (
        "The same prompt is likely to fail again. Change the prompt, the model or the limit with "
        "`orchestrator amend`, then resume."
    ),
    ("OUTPUT_TRUNCATED",): (
        "A token limit cut the reply off. Raise `max_tokens` or ask for less with "
        "`orchestrator amend`, then resume."
    ),
    ("NO_ANSWER",): (
        "The agents only handed off to each other. Tell them when to answer with "
        "`orchestrator amend`, then resume."
    ),
    ("MCP_AUTH",): "Set the MCP server's key on the workers, restart them, then resume.",
    ("MCP_UNAVAILABLE",): "Resume once the MCP server is back.",
    ("STATE_CONFLICT",): (
        "Resume keeps the stored value, and drops this step's change to it. If another value is "
        "right, set it first with `run.update_state`."
    ),
    ("RESULT_NOT_RESTORED",): (
        "The call has been made, and won't be repeated. Give its function a return type that "
        "fits the stored result, restart the workers, then resume."
    ),
    ("TOOL_CHANGED",): (
        "The approved call has not been made. Have the tool take its arguments again, restart the "
        "workers, then resume; or cancel the run."
    ),
    ("CHILD_FAILED",): (
        "Open a failed child to see why, and mend the cause. Resume then tries only the failed "
        "ones again. A child that a person has cancelled stays cancelled."
    ),
    ("TOOL_REJECTED",): "Resume to be asked again, or cancel the run.",
}
_OTHERWISE = (
    "Mend the cause, then resume: what failed gets fresh attempts, and finished work is kept. "
    "To take another way, use “Fork here” on an earlier message."
)


def cure(error: Failure, causes: list[Failure]) -> str:
    """Return the advice for an error. A crew's own code says less than its tasks' `causes`."""
    codes = [failure.code for failure in (error, *causes)]
    return next((text for c in codes for known, text in _CURES.items() if c in known), _OTHERWISE)
