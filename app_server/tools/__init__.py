"""The tools that the model calls, and the gate that each side effect passes."""
