"""Importing threads from Codex rollout files, which are only ever read."""
