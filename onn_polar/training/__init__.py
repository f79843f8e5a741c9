"""Training with Lightning: the data, the module, its optimiser and its logs."""
