"""A worker executes steps, renews their leases, and sweeps for stranded work."""
