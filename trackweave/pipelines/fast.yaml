version: 1
name: fast
description: For video on a CPU. It detects now and then in a small image, and follows the pixels in between.
extends: default
stages:
  schedule: {use: when_needed, look_ahead: 1s}
  detector: {size: 360}
  follower: {use: median_flow}
