"""Layered `config.toml` files, read into one typed value."""
