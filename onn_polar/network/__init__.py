"""The bank of nets: its inputs, its arithmetic, and decoding with it."""
