"""Stages that turn reported tracks into answers: counts, dwell times and speeds."""
