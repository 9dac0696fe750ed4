"""Tools and resources from MCP servers.

The `mcp` package takes about a second to import. Only `session`, `stdio`, `http`, `oauth` and
`network` use it or its HTTP client, and `loading.SdkLoader` first imports them off the event loop.
"""
