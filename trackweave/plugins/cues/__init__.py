"""Cues, which a linking stage asks whether a box shows an object."""
