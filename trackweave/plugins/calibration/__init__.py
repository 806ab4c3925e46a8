"""Stages that turn a detector's scores into confidences."""
