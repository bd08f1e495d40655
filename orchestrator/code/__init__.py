"""Finding a function by the name that a run has stored."""
