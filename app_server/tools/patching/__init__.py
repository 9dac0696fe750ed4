"""One `apply_patch` call, from its text to what the model and the client are told."""
