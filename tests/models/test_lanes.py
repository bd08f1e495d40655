"""More calls at once than one pool of connections is given."""

import threading

import httpx2
import pytest

from orchestrator import Model, models
from orchestrator.core.exchange import ModelRequest, Unavailable, UserTurn
from orchestrator.models import lanes
from tests.support.provider import Drop, Hang, Say
from tests.support.waiting import until


@pytest.mark.parametrize("name", ["openai:laned", "ollama:laned", "anthropic:laned"])
def test_a_lane_is_open_for_as_long_as_it_has_requests(provider, monkeypatch, name):
    used, closed = [], []

    def note(method, seen):
        async def noted(lane, *args):
            if all(str(request.url).startswith(f"{provider.url}/") for request in args):
                seen.append(lane)
            return await original(lane, *args)

        original = getattr(httpx2.AsyncHTTPTransport, method)
        monkeypatch.setattr(httpx2.AsyncHTTPTransport, method, noted)

    def start(reply, on_text=None):
        provider.script(reply)
        url = provider.url if name.startswith("anthropic") else f"{provider.url}/v1"
        request = ModelRequest(Model(name, base_url=url), "", [UserTurn("Go")], on_text=on_text)
        return models.start_call(request)

    def hanging():
        call = start(hang := Hang())
        until(hang.reached.is_set)
        return call

    note("handle_async_request", used)
    note("aclose", closed)
    monkeypatch.setattr(lanes, "REQUESTS_IN_A_LANE", 2)
    first_two, heard, go_on = [hanging(), hanging()], [], threading.Event()

    streaming = start(Say("All here", pace=lambda sent: sent == 3 and go_on.wait()), heard.append)
    until(lambda: heard)
    assert start("Hi").result()[0].text == "Hi"
    with pytest.raises(Unavailable):
        start(Drop()).result()
    first, second = used[0], used[2]
    assert (used, second in closed) == ([first] * 2 + [second] * 3, False)

    go_on.set()
    assert streaming.result()[0].text == "All here"
    until(lambda: second in closed)

    hanging().cancel()
    until(lambda: used[-1] in closed)
    assert (used[-1] in (first, second), first in closed) == (False, False)
    for call in first_two:
        call.cancel()
