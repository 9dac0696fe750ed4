"""The user's files: patches, editor buffers, checkpoints, diagnostics and search."""
