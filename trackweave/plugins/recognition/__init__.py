"""Stages that find out late which object a track is."""
