"""Codes as people describe them: by options, in a file, or by their positions."""
