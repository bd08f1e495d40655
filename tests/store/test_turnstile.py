import threading

import pytest
import sqlalchemy as sa

from orchestrator.core.background import in_thread
from orchestrator.store import turnstile
from orchestrator.store.database import Database
from orchestrator.store.turnstile import Turnstile
from tests.support.waiting import until


def test_threads_get_their_turns_in_order_and_one_that_returns_goes_last():
    line, order = Turnstile(1), []

    def take_turn(name):
        with line.turn(), line.turn():  # a thread that has a place needs no second
            order.append(name)

    with line.turn():
        for number in range(5):
            threading.Thread(target=take_turn, args=[number]).start()
            until(lambda number=number: len(line._line) > number)
    take_turn("again")

    assert order == [0, 1, 2, 3, 4, "again"]


def test_a_thread_that_gives_up_takes_no_place_with_it(monkeypatch):
    monkeypatch.setattr(turnstile, "PATIENCE_SECONDS", 0.01)
    line = Turnstile(1)

    def take_turn():
        with line.turn():
            return "had it"

    with line.turn(), pytest.raises(sa.exc.TimeoutError, match="no connection came free"):
        in_thread(take_turn, "late").result()

    assert take_turn() == "had it"


def test_a_draft_gets_its_time_only_once_it_has_a_connection(postgres_url):
    now = [1.0]
    database = Database(postgres_url, connections=1, clock=lambda: now[0])

    def time_of_a_draft():
        with database.drafting() as time:
            return time

    with database.drafting():
        waiting = in_thread(time_of_a_draft, "waiting")
        until(lambda: database._turnstile._line)
        now[0] = 2.0

    assert waiting.result() == 2.0
