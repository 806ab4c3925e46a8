"""Rounds that match tracks to detections, and the costs that they use."""
