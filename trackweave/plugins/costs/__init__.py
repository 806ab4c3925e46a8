"""Costs, which rounds combine to judge (track, detection) pairs."""
