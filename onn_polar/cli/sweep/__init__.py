"""The work of `study`."""
