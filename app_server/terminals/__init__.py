"""Running commands: a thread's terminals, their reports, and a client's own commands."""
