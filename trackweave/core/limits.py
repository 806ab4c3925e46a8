"""Limits that the tracker and the file readers share. It imports nothing, so reading a file loads no compiler."""

MAX_BOXES = 100_000  # in one frame
