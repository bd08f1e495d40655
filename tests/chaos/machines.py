"""A place for one worker, which reaches each server through a proxy of its own."""

import re

from tests.chaos import workload
from tests.chaos.proxy import Proxy


class Machine:
    """It has its own clock, and shares file locks only with the workers that it had before."""

    def __init__(self, folder, postgres, redis, clock_skew):
        folder.mkdir()
        self.to_postgres, self.to_redis = Proxy(postgres.port), Proxy(redis.port)
        self.proxies = (self.to_postgres, self.to_redis)
        self.worker = self.name = None
        self.label = folder.name
        self._env = {
            "PGAPPNAME": self.label,
            "TMPDIR": str(folder),
            "CHAOS_CLOCK_SKEW": str(clock_skew),
            "ORCHESTRATOR_DATABASE_URL": _through(self.to_postgres, postgres.url(), postgres.port),
            "ORCHESTRATOR_BROKER_URL": _through(self.to_redis, redis.url, redis.port),
        }

    def start_worker(self, shell):
        self.worker = shell.start("worker", workload.__name__, env=self._env)

    def until_ready(self):
        said = self.worker.until_it_says("is ready").stderr
        self.name = re.search(r"worker (\S+) is ready", said)[1]

    def close(self):
        for proxy in self.proxies:
            proxy.close()


def _through(proxy, url, port):
    return url.replace(f":{port}/", f":{proxy.port}/")
