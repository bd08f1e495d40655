"""Other frameworks' tools and agents, as the functions that definitions hold.

They are known by their classes' names and their attributes, so that no framework is imported.
"""
