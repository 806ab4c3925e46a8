"""DETracker's patch association network, as an association round."""
