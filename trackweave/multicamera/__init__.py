"""Several cameras as one scene: what linking stages and cues work on, and the tracker that runs them."""
