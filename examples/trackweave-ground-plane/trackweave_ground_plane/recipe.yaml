version: 1
name: ground_plane
description: The default recipe for a fixed camera that looks along a road. Set motion.horizon to suit yours.
extends: default
stages:
  camera: none
  motion: {use: ground_plane}
  lifecycle: {keep_lost: 2s}
