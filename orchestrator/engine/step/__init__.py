"""One claim of one step: its runner and its journal."""
