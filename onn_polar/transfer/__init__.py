"""A file across a link: its frames, and getting them back out of a capture."""
