"""A process that executes steps: its slots, heartbeat and sweep."""
