"""Scoring tracks against the truth. `truth.load_truth` is the way in."""
