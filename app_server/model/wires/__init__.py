"""The HTTP APIs that models are reached by. Each is a `ModelWire`, listed in `table.py`."""
