"""Driving a tracker over whole sequences and live streams, and recording what it finds."""
