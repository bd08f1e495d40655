"""Tables, queries and migrations, for PostgreSQL and SQLite alike."""

from orchestrator.core.log_records import mask_our_records

# Here, since whatever logs has imported the store, and `--help` or declaring a team has not.
mask_our_records()
