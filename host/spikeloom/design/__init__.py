"""From a classifier's settings and description to its rule, on a network that fits the engine."""
