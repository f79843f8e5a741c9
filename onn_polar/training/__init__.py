"""Training with Lightning: the data, the module, and their counters."""
