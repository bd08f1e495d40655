"""Broker URLs: TLS, options and Sentinel, also as a user's Celery app gives them."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from celery import Celery
from kombu.exceptions import OperationalError
from redis import Redis as RedisClient

from orchestrator import Client, UsageError
from orchestrator.engine.run.dispatch import Wakeup
from orchestrator.engine.transport.broker import CeleryDispatcher, celery_app
from orchestrator_workers import doctor, install, installation
from tests.support import functions
from tests.support.processes import CODE
from tests.support.servers import Redis, find_program, free_port, listens
from tests.support.teams import crew_of
from tests.support.waiting import until

CREW = crew_of(functions.echo)


@pytest.fixture(autouse=True)
def database(monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", f"sqlite:///{Path.cwd()}/runs.db")


@pytest.fixture
def tls(redis):
    """The port at which `redis` also speaks TLS, with `cert.pem`, made out to 127.0.0.1."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem"
    subject = "-out cert.pem -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    command = [find_program("openssl", "openssl"), *request.split(), *subject.split()]
    subprocess.run(command, check=True, capture_output=True)
    redis.client.config_set(
        *("tls-cert-file", f"{Path.cwd()}/cert.pem", "tls-key-file", f"{Path.cwd()}/key.pem"),
        *("tls-auth-clients", "no", "tls-port", port := free_port()),
    )
    return port


def queued(redis, prefix=""):
    return sum(map(redis.client.llen, redis.client.keys(f"{prefix}orchestrator*")))


@pytest.mark.parametrize(
    ("address", "is_trusted"),
    [
        ("127.0.0.1:{}/0", False),
        ("127.0.0.1:{}/0?ssl_check_hostname=false", False),
        ("127.0.0.1:{}/0?ssl_ca_certs=cert.pem", True),
        ("localhost:{}/0?ssl_ca_certs=cert.pem", False),
        ("localhost:{}/0?ssl_ca_certs=cert.pem&ssl_check_hostname=false", True),
        ("localhost:{}/0?ssl_cert_reqs=none", True),
        ("localhost:{}/0?ssl_cert_reqs=CERT_NONE", True),
    ],
)
def test_rediss_checks_the_certificate_and_the_name(redis, tls, address, is_trusted):
    url = f"rediss://{address.format(tls)}"
    CeleryDispatcher(celery_app(url.partition("?")[0] + "?ssl_cert_reqs=none")).news.ring(
        "lends nothing", has_halted=True
    )
    app = celery_app(url)

    Client(broker_url=url).submit(CREW)

    assert queued(redis) == is_trusted
    assert doctor._broker(url).ok == is_trusted
    for connection in (
        app.connection_for_read(),
        app.connection_for_write(),
    ):  # a worker's, a subscriber's
        with connection:
            if is_trusted:
                assert connection.default_channel.client.ping()
            else:
                with pytest.raises(OperationalError, match="certificate verify failed"):
                    connection.default_channel  # noqa: B018


def test_installs_client_reaches_the_broker_as_the_app_does(redis, tls):
    redis.client.config_set("requirepass", "hunter2")
    app = Celery(broker=f"rediss://127.0.0.1:{tls}/0", set_as_current=False)
    app.conf.broker_password = "hunter2"
    app.conf.broker_use_ssl = {"ssl_ca_certs": "cert.pem"}
    app.conf.broker_transport_options = {"global_keyprefix": "shop:"}
    client = install(app)

    run = client.submit(CREW)

    assert queued(redis, "shop:") == 1
    news, heard = client._backend.engine.dispatcher.news, []

    def hear(message):
        heard.append(message)
        news.ring(run.id, has_halted=True)

    news.listen(hear, lambda: {"halted": [run.id]} not in heard)
    assert (heard[0], heard[-1]) == (None, {"halted": [run.id]})


@pytest.mark.parametrize(("query", "is_warned"), [("", True), ("?ssl_cert_reqs=required", False)])
def test_an_app_that_accepts_any_certificate_is_warned(query, is_warned):
    app = Celery(broker=f"rediss://127.0.0.1:1/0{query}", set_as_current=False)
    worker = SimpleNamespace(prefetch_multiplier=1, pool_cls=None)

    assert any("any certificate" in harm for harm in installation._harms(app, worker)) == is_warned


def test_an_apps_limits_are_not_put_on_our_tasks():
    app = Celery(broker="redis://127.0.0.1:1/0", set_as_current=False)
    app.conf.update(task_default_rate_limit="1/m", task_time_limit=5)
    app.conf.task_annotations = {"*": {"rate_limit": "2/m", "soft_time_limit": 4}}

    install(app)

    ours = [task for name, task in app.tasks.items() if name.startswith("orchestrator.")]
    assert [task.rate_limit for task in ours] == [None] * 3
    assert min(min(task.time_limit, task.soft_time_limit) for task in ours) > 86400


def test_options_in_the_url_reach_the_connection(redis):
    query = "socket_timeout=7.5&client_name=shop&global_keyprefix=shop:&socket_keepalive=true"
    dispatcher = CeleryDispatcher(celery_app(f"{redis.url}?{query}"), ["default"])

    dispatcher.send(Wakeup("run", 1, 0))

    assert (queued(redis, "shop:"), sum(dispatcher.lengths())) == (1, 1)
    assert "shop" in {client["name"] for client in redis.client.client_list()}
    with dispatcher.redis() as client:
        assert client.connection_pool.connection_kwargs["socket_timeout"] == 7.5


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("redis://:hunter2@h/0?socket_timeot=5", "Did you mean 'socket_timeout'?"),
        ("redis://:hunter2@h/0?socket_timeout=soon", "a number of seconds"),
        ("rediss://:hunter2@h/0?ssl_cert_reqs=yes", "required or none"),
        ("rediss://:hunter2@h/0?ssl_check_hostname=", "true or false"),
        ("redis://:hunter2@h/0?master_name=main", "unknown option 'master_name'"),
        ("sentinel://:hunter2@a;sentinel://:hunter2@b", "names no master"),
        ("sentinel://a/0;sentinel://b/1?sentinel_password=hunter2", "differing database numbers"),
        ("sentinel://a/0;redis://:hunter2@b/0", "is broken"),
    ],
)
def test_a_bad_broker_url_is_refused(url, words):
    with pytest.raises(UsageError) as raised:
        Client(broker_url=url)

    assert words in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.fixture
def replica(redis):
    redis.client.config_set("repl-diskless-sync-delay", 0)
    replica = Redis()
    replica.client.replicaof("127.0.0.1", redis.port)
    until(lambda: replica.client.info("replication")["master_link_status"] == "up")
    yield replica
    replica.stop()


def test_clients_and_workers_follow_sentinel_to_a_new_master(redis, replica, shell, monkeypatch):
    port = free_port()
    Path("sentinel.conf").write_text(
        f"bind 127.0.0.1\nport {port}\nrequirepass hunter2\n"
        f"sentinel monitor main 127.0.0.1 {redis.port} 1\n"
    )
    shell.spawn(find_program("redis-server", "redis-server"), "sentinel.conf", "--sentinel")
    until(lambda: listens(port))
    sentinel = RedisClient("127.0.0.1", port, password="hunter2")
    servers = f"sentinel://127.0.0.1:{free_port()}/0;sentinel://127.0.0.1:{port}/0"
    url = f"{servers}?master_name=main&sentinel_password=hunter2"
    monkeypatch.setenv("ORCHESTRATOR_BROKER_URL", url)
    [worker] = shell.workers(1, CODE)
    with Client() as client:
        assert client.run(CREW).status == "completed"

        sentinel.sentinel_failover("main")
        until(lambda: sentinel.sentinel_master("main")["port"] == replica.port, "the failover")
        redis.stop()

        assert client.run(CREW).status == "completed"
    assert "hunter2" not in worker.stderr


def test_a_worker_outlives_its_redis_being_a_replica(redis, shell, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_BROKER_URL", redis.url)
    [worker] = shell.workers(1, CODE)

    redis.client.replicaof("127.0.0.1", free_port())
    worker.until_it_says("Connection to broker lost")
    redis.client.replicaof("NO", "ONE")

    with Client() as client:
        assert client.run(CREW).status == "completed"
    assert worker.code is None
    assert "Celery 5.1" not in worker.stderr
