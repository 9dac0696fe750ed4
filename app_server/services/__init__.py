"""What a server, a thread and a turn each own, as members of their scopes.

A member is made on first use, and imports its code only then, which keeps start-up short.
"""
