"""A thread's goal: how it is stored, what it has cost, and whether the work on it gets anywhere."""
