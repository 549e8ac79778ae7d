"""One notebook, run for every combination of its parameters."""
