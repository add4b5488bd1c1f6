"""The objects that learn. Each owns its network, and a task only feeds and scores it."""
