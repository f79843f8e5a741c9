"""Polar codes, their construction, and BPSK over AWGN."""
