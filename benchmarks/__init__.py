"""Speed, memory and skill, measured from outside the process. Run them with `scripts/bench`."""
