version: 1
name: fast
description: For video on a CPU. It detects now and then in a small image, and follows the pixels in between.
extends: default
stages:
  schedule: {use: when_needed, look_ahead: 1s}
  detector: {size: 480, odds: null, min_score: 0.25}  # a false box lasts until the next detection, so take sure ones
  camera: {background_only: false}  # between detections, the boxes to leave out would be stale
  follower: {use: median_flow}
  strong:  # a followed box is nearer the truth than the filter knows, so overlap tells more than its likelihood
    costs: &similarity
      - {use: iou}
      - {use: height_iou}
      - {use: footing, weight: 1.3}
      - {use: score, weight: 0.75}
      - {use: weakness, weight: 0.4}
      - {use: class}
      - {use: rotated_iou, weight: 0.85, optional: true}
  weak: {costs: *similarity}
  tentative: {costs: *similarity}
