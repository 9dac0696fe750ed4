"""The errors that a patch introduced, as the project's language servers see them."""
