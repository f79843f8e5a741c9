"""The receiver: a detector and a list decoder, which search for the codeword together."""
