"""Hooks: the user's own commands, run at set points of a thread. A thread with none loads none."""
