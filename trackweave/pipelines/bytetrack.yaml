version: 1
name: bytetrack
description: ByteTrack (Zhang et al., 2022). Weak detections get a round of their own.
class_groups: all
stages:
  detector: {use: hub, odds: null}  # tames the scores of DETR for fixed thresholds
  motion: {use: kalman, form: aspect_height}
  strong:
    use: hungarian
    tracks: [active, lost]
    min_score: 0.6001  # limits are inclusive, and the paper's test is score > 0.6
    costs: [{use: iou, inclusive: true, times_score: true}]
    max_cost: 0.9
  weak:
    use: hungarian
    tracks: [active]
    min_score: 0.1001
    max_score: 0.6001
    costs: [{use: iou, inclusive: true}]
    max_cost: 0.5
  tentative:
    use: hungarian
    tracks: [tentative]
    min_score: 0.6001
    costs: [{use: iou, inclusive: true, times_score: true}]
    max_cost: 0.7
  lifecycle: {use: standard, birth_score: 0.7, confirm_after: 2, keep_lost: 1s, duplicate_iou: 0.85}
