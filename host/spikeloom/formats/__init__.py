"""Stored networks."""
