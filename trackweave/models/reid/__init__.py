"""Re-identification: one unit vector for each box, close to those of the same object."""
