"""Tables, queries and migrations, for PostgreSQL and SQLite alike."""

from orchestrator.core.log_records import mask_our_records

# This is done here because all code that logs imports the store, while `--help` and declaring a
# team do not.
mask_our_records()
