"""The turn loop, and the prompts and history that it sends to the model."""
