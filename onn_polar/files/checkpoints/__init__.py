"""Checkpoints, and the forms in which a trained decoder is exported."""
