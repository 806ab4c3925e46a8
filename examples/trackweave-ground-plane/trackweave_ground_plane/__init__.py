"""What this package contributes. Every run imports this file, so it names its stages instead of importing them."""

from pathlib import Path

import trackweave as tw

TRACKWEAVE_API = 1


@tw.hookimpl
def trackweave_plugins():
    yield tw.Plugin("motion", "ground_plane", "trackweave_ground_plane.stage:GroundPlane")
    yield tw.Plugin("recipe", "ground_plane", Path(__file__).with_name("recipe.yaml"))
