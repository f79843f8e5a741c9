"""From bits to symbols, and from noisy symbols back to LLRs."""
