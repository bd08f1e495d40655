"""Alembic's entry point. `schema.migrate` hands it a connection that already holds the lock."""

from alembic import context

from orchestrator.store.version import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
