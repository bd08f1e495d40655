"""The immutable values that users declare."""
