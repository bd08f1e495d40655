"""The run for a request. A client that repeats its request gets the same run, and pays once.

OpenAI's clients repeat a request that timed out, with no key for it but with a count of their
tries. Such a repeat joins the newest run that the same request has started.
"""

import contextlib
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime

from orchestrator.client.operator import OperatorClient
from orchestrator.client.run import Run
from orchestrator.client.start import StartOptions
from orchestrator.console.protocols.completions.bodies import Completion
from orchestrator.console.protocols.openings import registered
from orchestrator.core import jsontext
from orchestrator.engine.run.admission import RunOptions
from orchestrator.store import runs

_PREFIX, _REQUEST, _TRY, _REPEAT = "chatcmpl-", "openai.request", "openai.try", "repeat"
_USUAL_TIMEOUT, _LONGEST_BACK_OFF = 600.0, 120.0


def run_for(
    client: OperatorClient, body: Completion, tenant: str | None, headers: Mapping[str, str]
) -> Run:
    *history, task = body.conversation(registered(client.backend, body.model))

    def start(run_id: str, labels: dict[str, str]) -> Run:
        options = RunOptions(
            run_id=run_id,
            inputs=body.inputs,
            files=task.files,
            tenant=tenant,
            labels=body.labels | labels,
        )
        return client.start(body.model, task.content, options, StartOptions(history=history))

    if key := headers.get("idempotency-key"):
        return start(key if key.startswith(_PREFIX) else _id_of(tenant, key), {})

    request = jsontext.digest([tenant, body.model_dump()])
    last = next(iter(client.summaries(labels={_REQUEST: request}, limit=1)), None)
    began_within = _seconds_since_first_try(headers)
    if (
        last
        and began_within
        and (datetime.now(UTC) - last.created_at).total_seconds() < began_within
    ):
        return client.get(last.run_id)

    # A try and its repeat may get here together, as after an outage, so both choose the same id.
    mine = _REPEAT if began_within else secrets.token_hex(8)
    labels = {_REQUEST: request, _TRY: mine}
    run = start(_id_of(request, last.run_id if last else None), labels)
    starter = client.backend.query(lambda tx: runs.labels_of(tx, [run.id]))[run.id].get(_TRY)
    is_anothers = mine != _REPEAT and starter not in (mine, _REPEAT)
    return start(_id_of(request, mine), labels) if is_anothers else run


def _id_of(*parts: str | None) -> str:
    return _PREFIX + jsontext.digest(parts)[:24]


def _seconds_since_first_try(headers: Mapping[str, str]) -> float:
    """At most how long ago the client first sent this request. It is 0 for the first try."""
    tries, timeout = 0, _USUAL_TIMEOUT
    with contextlib.suppress(ValueError):
        tries = min(int(headers.get("x-stainless-retry-count", 0)), 1000)
        timeout = float(
            headers.get("x-stainless-read-timeout") or headers.get("x-stainless-timeout") or timeout
        )
    return tries * (timeout + _LONGEST_BACK_OFF) if tries > 0 else 0
