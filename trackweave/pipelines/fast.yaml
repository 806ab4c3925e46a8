version: 1
name: fast
description: For video on a CPU. It detects now and then in a small image, and follows the pixels in between.
extends: default
stages:
  schedule: {use: when_needed, look_ahead: 1s}
  detector: {size: 480, odds: null, min_score: 0.25}  # a false box lasts until the next detection, so take sure ones
  follower: {use: median_flow}
