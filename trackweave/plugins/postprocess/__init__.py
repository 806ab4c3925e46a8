"""Stages that improve whole tracks after the last frame."""
