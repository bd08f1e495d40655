"""A reply's text on its way from the model to the run's followers."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from orchestrator.engine.run.news import LiveText, is_reply_at
from orchestrator.engine.step.claim import Claim


@contextlib.contextmanager
def live_reply(claim: Claim, place: str) -> Iterator[Callable[[str], None] | None]:
    """Yield the `on_text` for a model call, or None if the call need not stream."""
    news = claim.host.engine.dispatcher.news
    if not (claim.work.shows_replies and is_reply_at(place) and news.takes_text(claim.run_id)):
        yield None
        return
    live, is_open = LiveText(claim.row.number, place, claim.row.epoch, 0, ""), True
    lock = threading.Lock()  # an aborted call may still be writing, on the models' thread

    def on_text(more: str) -> None:
        nonlocal live
        with lock:
            if is_open and (more or live.text):
                text = live.text + more if more else ""
                live = live._replace(restarts=live.restarts + (not more), text=text)
                news.write(claim.run_id, claim.nonce, live)

    try:
        yield on_text
    finally:
        with lock:
            is_open = False
            news.end(claim.nonce, live.key)
