"""Estimates of error rates that are too low to count."""
