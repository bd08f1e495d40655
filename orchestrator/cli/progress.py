"""The display of a run's progress: a live line on a terminal, and plain lines in a pipe."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from orchestrator.cli import child_views, terminal, tracebacks, views
from orchestrator.cli.child_bar import ChildBar
from orchestrator.cli.options import client, is_embedded
from orchestrator.client.feed import Feed
from orchestrator.client.run import Run
from orchestrator.core.errors import OrchestratorError
from orchestrator.core.events import Event
from orchestrator.core.text import safe
from orchestrator.queries import children, conversations
from orchestrator.queries.activity import activity_of, is_unattended
from orchestrator.queries.tenants import PlaceWait, place_wait
from orchestrator.queries.waits import asleep_until
from orchestrator.teams.kinds import KINDS

_SHORTEST_PAUSE, _USUAL_PAUSE, _LONGEST_PAUSE = 0.15, 1.0, 5.0
_STREAMED_CHARACTERS = 400
_PIPE_WIDTH = 200
_LINE_PREFIX_WIDTH = 28
# These events only restate a neighbouring event, or what the last line says.
_UNSHOWN = {
    *("run:started", "run:completed", "run:failed", "run:paused"),
    *("callback:delivered", "timer:fired", "conversation:joined"),
    *(fact.type for kind in KINDS.values() for fact in kind.quiet_events),
}

Show = Callable[[Event], None]


@contextlib.contextmanager
def showing_progress(run: Run, show: Show | None = None) -> Iterator[None]:
    """Print what happens from now until the block ends, on standard error; or pass it to `show`."""
    tracebacks.locate_errors()
    progress = _Progress(run, show)
    woken, done = threading.Event(), threading.Event()

    def follow() -> None:
        while not done.is_set():
            woken.wait(progress.seconds_to_figures)
            woken.clear()
            progress.refresh()

    follower = threading.Thread(target=follow, name="orchestrator-progress", daemon=True)
    with progress.display, progress.feed.watched(woken.set):
        progress.show_cursor()
        woken.set()
        follower.start()
        try:
            yield
        finally:
            done.set()
            woken.set()
            follower.join()
            progress.finish()


class _Progress:
    def __init__(self, run: Run, show: Show | None) -> None:
        self._run, self._show = run, show or self._print
        self._console = Console(
            stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self._animated = sys.stderr.isatty() and self._console.is_interactive
        self._spinner = Spinner("dots", "starting")
        self._heading, self._totals = "starting", ""
        self._figured_at, self._pause = time.monotonic(), _SHORTEST_PAUSE
        self._has_changed = True
        self._bar = ChildBar()
        self._has_told_of_sleep = self._has_told_of_place = False
        self._run_ahead: str | None = None
        self._backend = client().backend
        row = self._backend.row(run.id)
        seen, self._is_in_conversation = row.last_event, row.conversation is not None
        self.feed = Feed(self._backend, run.id, after=seen, with_text=self._animated, until=())
        self.display: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
        if self._animated:
            self.display = Live(
                self._spinner, console=self._console, transient=True, refresh_per_second=10
            )

    @property
    def seconds_to_figures(self) -> float:
        """Events bring the figures forward. What children do is seen once a second."""
        pause = self._pause if self._has_changed else max(self._pause, _USUAL_PAUSE)
        return self._figured_at + pause - time.monotonic()

    def show_cursor(self) -> None:
        """The display hides it, and a process that is killed would leave the terminal so."""
        if self._animated:
            self._console.show_cursor()

    def refresh(self) -> None:
        self._show_events()
        if self.seconds_to_figures <= 0:
            began = time.monotonic()
            self._update_figures()
            # Summing the usage of a wide tree takes a while, and must not slow its work.
            self._figured_at = time.monotonic()
            self._pause = min(max(_SHORTEST_PAUSE, 5 * (self._figured_at - began)), _LONGEST_PAUSE)
        if self._animated:
            line = Text(self._heading)
            texts = [text for _, text in self.feed.texts.unfinished.values() if text]
            for text in texts[-3:]:
                line.append("\n" + safe(" ".join(text[-_STREAMED_CHARACTERS:].split())), "dim")
            self._spinner.update(text=line)

    def finish(self) -> None:
        while self._show_events(is_last=True):
            pass
        self._update_figures()

    def _show_events(self, *, is_last: bool = False) -> bool:
        events = []
        with contextlib.suppress(OrchestratorError):  # `wait` reports it
            events = [event for event in self.feed.read(is_last) if event.id]
        for event in events:
            self._has_changed = True
            if event.type not in _UNSHOWN:
                self._show(event)
        return bool(events)

    def _update_figures(self) -> None:
        has_changed, self._has_changed = self._has_changed, False
        with contextlib.suppress(OrchestratorError):
            if not self._has_told_of_sleep and self._backend.read(self._run.id, asleep_until):
                self._tell_of_sleep()
            if not self._has_told_of_place and (
                wait := self._backend.read(self._run.id, place_wait)
            ):
                self._tell_of_place(wait)
            self._tell_of_run_ahead()
            now = time.monotonic()
            self._bar.update(self._backend.read(self._run.id, children.counts), now)
            if self._animated:
                self._heading = self._new_heading(has_changed)
            elif self._bar.take_turn(now):
                usage = self._backend.read(self._run.id, activity_of).usage
                terminal.note(f"{time.strftime('%H:%M:%S')} {self._bar.figures(usage)}")

    def _tell_of_sleep(self) -> None:
        """Say once why nothing happens. Later sleeps have their events' lines."""
        self._has_told_of_sleep, run_id = True, self._run.id
        for wait in self._backend.read(run_id, activity_of).waits:
            terminal.note(views.wait_text(run_id, wait))
        if asleep := child_views.sleep_text(run_id):
            terminal.note(asleep)
        if is_embedded():
            terminal.note(
                "This command waits for that. Ctrl-C loses nothing, and the same id resumes it:\n"
                f"  {views.command('resume', run_id)}"
            )

    def _tell_of_run_ahead(self) -> None:
        if self._is_in_conversation:
            ahead = self._backend.read(self._run.id, conversations.run_ahead)
            if ahead and ahead != self._run_ahead:
                terminal.note(f"It waits for the run before it:\n  {views.command('show', ahead)}")
            self._run_ahead = ahead

    def _tell_of_place(self, wait: PlaceWait) -> None:
        self._has_told_of_place = True
        terminal.note(views.place_text(wait))
        if not is_embedded() and self._backend.read(self._run.id, is_unattended):
            terminal.note("It will also need a worker, and none is running.")

    def _print(self, event: Event) -> None:
        width = max(self._console.width - _LINE_PREFIX_WIDTH, 20) if self._animated else _PIPE_WIDTH
        terminal.note(views.event_line(event, width=width))

    def _new_heading(self, has_changed: bool) -> str:
        activity = self._backend.read(self._run.id, activity_of)
        if self._bar.is_open:
            self._totals = ""
            return self._bar.drawn(activity.usage)
        if has_changed or not self._totals:
            self._totals = self._run.result().summary
        tokens = activity.usage.input_tokens + activity.usage.output_tokens
        running = [step.who for step in activity.steps if step.status == "running"]
        idle = "waiting for a place" if activity.place_wait else "waiting"
        if activity.is_asleep and (ends := [wait.until for wait in activity.waits if wait.until]):
            idle = f"asleep until {views.timestamp(min(ends))}"
        parts = (", ".join(running) or idle, self._totals, f"{tokens:,} tokens")
        return safe(" · ".join(parts))
