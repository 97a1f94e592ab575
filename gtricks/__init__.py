"""Tricks for training graph neural networks, as plugins that a TOML recipe stacks onto a backbone."""
