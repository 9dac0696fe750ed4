"""Help for a small model, which tends to act before it looks and to stop before it is done.

It is loaded only for a dialect that `is_guided`. Every call that it makes on the model's behalf is
an ordinary one: it is stored, shown to clients, and passes the hooks and the gate.
"""
