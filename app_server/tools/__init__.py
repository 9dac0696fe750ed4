"""The tools that the model calls, one file each, and the toolset that offers them."""
