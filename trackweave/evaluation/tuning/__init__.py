"""Searching for parameters with Optuna, and judging them on data that did not choose them."""
