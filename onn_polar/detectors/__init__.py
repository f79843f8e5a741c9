"""From received samples to a trellis, and from that to LLRs. No detector knows a code."""
