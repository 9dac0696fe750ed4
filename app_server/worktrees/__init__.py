"""Git worktrees that Treadle makes and owns, and bringing their work back to the user."""
