"""Sharing work among processes, on torch.distributed, and among threads."""
