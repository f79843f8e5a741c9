"""What the compiled kernels are made of."""
