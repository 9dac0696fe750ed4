"""The points of a turn at which hooks run, and what their verdicts do. Loaded only with hooks."""
