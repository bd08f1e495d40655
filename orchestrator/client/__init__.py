"""`Client` and `Run`, and the embedded worker that executes runs when there is no broker."""
