"""Tools and resources from MCP servers.

The `mcp` package takes about a second to import. Only `session`, `stdio`, `http` and `oauth` use
it, and they are imported only after `loading.Library` has done so off the event loop.
"""
