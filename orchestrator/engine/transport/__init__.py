"""Wake-ups travel as Celery tasks or on threads, and news of runs through Redis."""
