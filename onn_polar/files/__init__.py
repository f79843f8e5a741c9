"""Readers and writers: frames, information sets, configs, checkpoints and results."""
