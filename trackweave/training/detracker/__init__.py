"""Training DETracker's heads on clips composed from stills, sequences and masks."""
