"""Stages that predict where tracks go, and how the camera moved."""
