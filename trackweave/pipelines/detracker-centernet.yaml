version: 1
name: detracker-centernet
description: DETracker in its joint form. One backbone pass serves CenterNet, the flow and the patches.
extends: detracker
stages:
  detector: {use: centernet, weights: person}
