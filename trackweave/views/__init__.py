"""Learns how the views of still cameras relate, from each camera's own tracks."""

from trackweave.views.align import MAX_OFFSET, align_views
from trackweave.views.alignment import Alignment
from trackweave.views.tracks import ViewTracks

__all__ = ["MAX_OFFSET", "Alignment", "ViewTracks", "align_views"]
