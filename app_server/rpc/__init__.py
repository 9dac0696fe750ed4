"""JSON-RPC framing, dispatch and transports. Nothing here knows a feature."""
