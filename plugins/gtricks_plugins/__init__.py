"""The built-in tricks, backbones and data sets. They register through entry points, as anyone else's do."""
