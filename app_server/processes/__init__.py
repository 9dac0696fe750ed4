"""Spawning processes, capturing their output and ending their whole trees."""
