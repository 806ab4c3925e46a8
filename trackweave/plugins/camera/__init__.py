"""Stages that estimate how the camera moved."""
