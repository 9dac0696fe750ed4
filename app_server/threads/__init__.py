"""What can be done with threads, and those that are loaded: their subscribers and turns."""
