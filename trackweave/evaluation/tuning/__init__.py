"""Searching for parameters with Optuna, and judging them on sequences that were held out."""
