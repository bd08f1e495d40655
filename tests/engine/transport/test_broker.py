import contextlib

import pytest
from celery import Celery
from kombu.exceptions import OperationalError
from redis import Redis

from orchestrator.client.hub import Hub, Watch
from orchestrator.engine.run.dispatch import Wakeup
from orchestrator.engine.transport.broker import CeleryDispatcher, celery_app
from orchestrator.engine.transport.redis_news import CHANNEL
from orchestrator_workers import install
from tests.support.servers import free_port
from tests.support.waiting import until


def test_celerys_variables_move_no_message_elsewhere(redis, monkeypatch):
    for name in ("URL", "READ_URL", "WRITE_URL"):
        monkeypatch.setenv(f"CELERY_BROKER_{name}", f"redis://127.0.0.1:{free_port()}/0")
    app = celery_app(redis.url)

    CeleryDispatcher(app).send(Wakeup("run", 1, 0))

    with app.connection_for_read() as connection:
        assert connection.default_channel._size("orchestrator") == 1


def test_the_wait_between_reconnections_does_not_grow(monkeypatch):
    monkeypatch.setattr("kombu.utils.functional.sleep", lambda seconds: None)
    connection, waits = celery_app(f"redis://127.0.0.1:{free_port()}/0").connection_for_read(), []

    with pytest.raises(OperationalError):
        connection.ensure_connection(lambda error, wait: waits.append(wait), 8)

    assert len(waits) == 8
    assert max(waits) <= 4


def test_a_user_without_the_channel_still_sends_steps(redis):
    with Redis.from_url(redis.url) as broker:
        broker.execute_command("ACL", "SETUSER", "default", "resetchannels")
    dispatcher = CeleryDispatcher(celery_app(redis.url), ["default"])

    dispatcher.news.ring("run", has_halted=True)
    dispatcher.send(Wakeup("run", 1, 0))

    assert sum(dispatcher.lengths()) == 1


def test_many_waiters_hold_up_no_send_and_leave_while_other_runs_halt(redis):
    dispatchers = [CeleryDispatcher(celery_app(redis.url), ["default"]) for _ in range(12)]

    def subscribers():
        dispatchers[0].news.ring("another", has_halted=True)
        return redis.client.pubsub_numsub(CHANNEL)[0][1]

    with contextlib.ExitStack() as waiting:
        for dispatcher in dispatchers:
            hub, watch = Hub(None), Watch("run", lambda: None, None, False, False)
            hub.redis = dispatcher.news
            hub.add(watch)
            hub.attach(watch, "nonce")
            waiting.callback(hub.remove, watch)
        until(lambda: subscribers() == 12, "all to subscribe")
        dispatchers[0].send(Wakeup("run", 1, 0))
        assert sum(dispatchers[0].lengths()) == 1

    until(lambda: subscribers() == 0, "the listeners to leave")


def test_the_submit_task_goes_to_our_queue_as_beat_sends_it(redis, tmp_path):
    app = Celery("theirs", broker=redis.url, set_as_current=False)
    install(app, database_url=f"sqlite:///{tmp_path}/runs.db")

    app.tasks["orchestrator.submit"].apply_async(["brief"])

    with Redis.from_url(redis.url) as broker:
        assert (broker.llen("orchestrator"), broker.llen("celery")) == (1, 0)
