"""The plan of a width study, and what it measures."""
