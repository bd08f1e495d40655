"""Finding a function by the name that a run has stored. Start with `resolver.py`."""
