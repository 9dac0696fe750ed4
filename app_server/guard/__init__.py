"""Keeps what is written inside a workspace from reaching out of it, through git or hard links."""
