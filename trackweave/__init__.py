"""Multi-object trackers assembled from YAML."""
