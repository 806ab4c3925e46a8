"""Stages that describe what is inside a box."""
