"""Stages that start, confirm and end tracks."""
