"""Talking to model providers. Their differences end here."""
