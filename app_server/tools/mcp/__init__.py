"""Tools and resources from MCP servers.

The `mcp` package takes about a second to import. Only `session`, `stdio`, `http` and `oauth` use
it, and they are imported only after `loading.load_library`, which does that off the event loop.
"""
