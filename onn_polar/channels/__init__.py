"""Channels from symbols to received values, and signal-to-noise ratios. None knows a code."""
