"""Stages that follow boxes through the pixels between detections."""
