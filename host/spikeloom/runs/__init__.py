"""A training run: the task protocol, the loop and the run folder."""
