"""The ways into and out of a sandbox's network: an HTTP proxy, and relays for single ports."""
