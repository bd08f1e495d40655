import threading

from tests.support.provider import Say


def held(text, **options):
    """A reply that stops after its first words, and the event that lets it go on."""
    go_on = threading.Event()
    return Say(text, pace=lambda sent: sent < 4 or go_on.wait(60), **options), go_on


def breaking(text):
    """A reply that fails after its words, once the event is set."""
    fail, words = threading.Event(), len(text.split())
    pace = lambda sent: sent < words or fail.wait(60)  # noqa: E731
    return Say(text, pace=pace, then_fails="server_error"), fail
