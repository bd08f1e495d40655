"""One agent with one tool on a model over HTTP, as each stack's users would write it."""
