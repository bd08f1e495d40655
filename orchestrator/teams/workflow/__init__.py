"""A workflow: a team whose control flow is a plain Python function."""
