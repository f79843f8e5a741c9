"""A training run from its configs: LightningCLI, its settings and its folder."""
