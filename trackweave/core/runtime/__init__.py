"""Kinds of stage, the registry, and the tracker that runs a recipe."""
