"""Stages that find objects."""
