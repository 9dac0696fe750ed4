"""Loaded threads: their settings, subscribers and active turn."""
