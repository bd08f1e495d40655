"""Real PostgreSQL and Redis servers, on free loopback ports."""

import os
import uuid

import pytest
import redis

from deploy import servers
from deploy.servers import free_port, listens

__all__ = ["Postgres", "Redis", "find_program", "free_port", "listens", "missing"]


def missing(message):
    if os.environ.get("CI") == "true":
        pytest.fail(message)
    pytest.skip(message)


def find_program(name, package):
    try:
        return servers.find_program(name, package)
    except servers.ServerError as error:
        missing(str(error))


class Postgres(servers.Postgres):
    def __init__(self, user="test", password=None):
        find_program("initdb", "postgresql")
        super().__init__(user, password)

    def create_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return name


class Redis(servers.Redis):
    def __init__(self):
        find_program("redis-server", "redis-server")
        super().__init__()
        self.client = redis.Redis("127.0.0.1", self.port)
