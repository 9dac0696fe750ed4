"""Sub-agents: threads that a model starts, and that work only within one of its turns."""
