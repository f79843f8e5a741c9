"""Polar codes, their construction, and frames of them sent through a channel."""
