"""What each turn did to files, kept so that it can be listed, undone and redone."""

FOLDER = "checkpoints"  # In our part of the home.
