"""Commands: reading a command line, the rules about it, and the terminals that run it."""
