"""Treadle: a coding agent's backend for editors."""

__version__ = "0.2.0"
