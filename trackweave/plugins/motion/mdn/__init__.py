"""DETracker's motion disentanglement network, as a motion stage and as a camera stage."""
