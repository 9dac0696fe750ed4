"""What a command may touch, and the back ends that enforce it."""
