"""Data types, stage contracts, the track table, the registry, recipes and the runner."""
