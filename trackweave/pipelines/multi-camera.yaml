version: 1
name: multi-camera
description: The default tracker in each of several cameras, with ids that they share. For a scene, not for one video.
extends: default
stages:
  position: {use: position}
  continuity: {use: continuity}
  linking: {use: consensus}
