"""A file of rows, in CSV or JSON Lines, as the items of a batch."""
