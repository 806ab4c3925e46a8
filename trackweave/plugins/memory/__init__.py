"""Stages that remember what tracks look like."""
