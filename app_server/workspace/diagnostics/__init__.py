"""Language servers: the errors that a patch introduced, and what they know of the code."""
