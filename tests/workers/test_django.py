"""Django's connections on our threads. It is set up once for a process, so this takes its own."""

import json
import sys
from pathlib import Path

SHOP = """
import json, sys
import django.conf, psycopg
from asgiref.sync import sync_to_async
from django.db import connection, transaction
from orchestrator import Agent, GroupChat

url = sys.argv[1]
login = psycopg.conninfo.conninfo_to_dict(url)
django.conf.settings.configure(DATABASES={"default": {
    "ENGINE": "django.db.backends.postgresql", "NAME": login.pop("dbname"), "CONN_MAX_AGE": None,
    "OPTIONS": {**login, "application_name": "shop"},
}})
django.setup()
admin = psycopg.connect(url, autocommit=True)
OURS = "application_name = 'shop' AND datname = current_database()"

def hang_up():
    admin.execute(f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE {OURS}")

def session() -> int:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return cursor.fetchone()[0]

async def async_session() -> int:
    return await sync_to_async(session)()

def between_steps(ctx):
    hang_up()
    return str(session())

async def between_async_steps(ctx):
    hang_up()
    return str(await async_session())

def between_calls(ctx):
    ctx.call(session)
    hang_up()
    return str(ctx.call(session))

def between_async_calls(ctx):
    ctx.call(async_session)
    hang_up()
    return str(ctx.call(async_session))

def around_a_call(ctx):
    with transaction.atomic():
        assert session() == ctx.call(session)
    return str(session())

sessions = {}
for policy in between_steps, between_async_steps, between_calls, between_async_calls, around_a_call:
    chat = GroupChat("shop", agents=[Agent("clerk", policy=policy)], max_rounds=3, max_retries=0)
    sessions[policy.__name__] = len({said.content for said in chat.run("Count").messages[1:]})
print(json.dumps(sessions))
"""


def test_each_step_has_a_new_connection_and_each_call_one_that_works(postgres_url, shell):
    Path("shop.py").write_text(SHOP)

    sessions = json.loads(shell.spawn(sys.executable, "shop.py", postgres_url).finish().stdout)

    assert list(sessions.values()) == [3] * 5, sessions
