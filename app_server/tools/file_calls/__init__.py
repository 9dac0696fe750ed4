"""Behind the file tools: their arguments, and carrying out a call."""
