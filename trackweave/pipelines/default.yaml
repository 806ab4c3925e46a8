version: 1
name: default
description: Online and fast, with no network beyond the detector. It follows the camera when it is given images.
stages:
  detector: {use: hub}
  camera: {use: sparse_flow}
  motion:
    use: kalman
    noise_fps: 30
    position_noise: 0.055
    velocity_noise: 0.005
    first_speed: 0.15
    size_noise: 0.7
    growth_noise: 0.35
    weak_doubt: 130
    shrink_doubt: 20
    shared_shift: 0.65
  strong:
    use: hungarian
    tracks: [active, lost]
    min_score: 0.65
    combine: product
    costs: &likeness
      - {use: iou}
      - {use: height_iou, weight: 1}
      - {use: footing, weight: 1.3}
      - {use: score, weight: 0.75}
      - {use: weakness, weight: 0.4}
    max_cost: 0.92
  weak: {use: hungarian, tracks: [active], min_score: 0.15, combine: product, costs: *likeness, max_cost: 0.82}
  tentative: {use: hungarian, tracks: [tentative], min_score: 0.5, combine: product, costs: *likeness, max_cost: 0.88}
  lifecycle:
    use: standard
    birth_score: 0.67
    typical_score: 0.82
    birth_iou: 0.5
    keep_lost: 1.5s
    report_box: blend
