"""All that is needed to speak or check the thread/turn/item protocol.

Nothing is imported here, so that a server can answer `initialize` before it loads the wire types.
"""

PROTOCOL_VERSION = "0.173.0"
