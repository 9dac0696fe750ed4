"""The user's files: patches, editor buffers, checkpoints, diagnostics and search."""

ROLLBACKS = "rollbacks"  # A folder in our part of the home. See `rollback.py`.
