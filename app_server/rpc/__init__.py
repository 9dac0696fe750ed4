"""JSON-RPC dispatch and transports. Nothing here knows a feature."""
