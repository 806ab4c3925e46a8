"""Stages that choose when to detect."""
