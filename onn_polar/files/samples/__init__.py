"""Received samples and message bits, in every format that is read or written."""
