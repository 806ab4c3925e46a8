version: 1
name: default
description: Online and fast, with no network beyond the detector. It learns its scores and its noise from the stream.
class_groups: all  # the cost `class` weighs them instead
stages:
  detector: {use: hub}
  camera: {use: sparse_flow, background_only: true}
  calibration: {use: steadiness}
  motion: {use: adaptive_kalman}
  strong:
    use: hungarian
    tracks: [active, lost]
    min_confidence: 0.076
    combine: product
    costs: &similarity
      - {use: likelihood}
      - {use: iou, weight: 0.15}
      - {use: class}
      - {use: rotated_iou, weight: 0.85, optional: true}
    max_cost: 0.92
  weak: {use: hungarian, tracks: [active], min_confidence: 0.05, combine: product, costs: *similarity, max_cost: 0.82}
  tentative:
    {use: hungarian, tracks: [tentative], min_confidence: 0.3, combine: product, costs: *similarity, max_cost: 0.88}
  lifecycle:
    use: standard
    birth_score: null
    birth_confidence: 0.75
    birth_iou: 0.57
    mixed_birth_iou: 0.75
    confirm_share: 0.55
    keep_lost: 2s
    keep_hidden: 30s
