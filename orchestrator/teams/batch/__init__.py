"""A batch: the run that `each=` makes, whose children are its items."""
