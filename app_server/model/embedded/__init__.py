"""A real model with no key: llama.cpp's server, run as our child on loopback.

Everything heavy here belongs to the `local` extra and is imported only by the code that uses it.
"""
