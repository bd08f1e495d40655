"""Read-only views of stored runs. Each one that reads takes the caller's transaction."""
