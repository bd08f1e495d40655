"""Wake-ups travel as Celery tasks or on threads, and news of a halt through Redis."""
