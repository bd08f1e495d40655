"""How wake-ups travel: as Celery tasks, on threads, and as Redis notifications."""
