"""Changing a run under its lock. Start at `coordinator`."""
