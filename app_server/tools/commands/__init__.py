"""Behind the shell tools: their arguments, and carrying out a call."""
