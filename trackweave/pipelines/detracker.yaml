version: 1
name: detracker
description: DETracker (Huang et al., 2023) on a general detector. Deformable objects under violent camera motion.
stages:
  detector: {use: hub, size: 480, odds: null}  # at its own 800, DETR cuts a near animal into parts
  backbone: {use: pyramid, weights: person}
  appearance: {use: patches}
  motion: {use: mdn}
  memory:
    use: pmn
    window: 5  # β
  association:
    use: pan
    min_score: 0.1
    patch_threshold: 0.6  # θ
    track_threshold: 0.4  # ξ
    birth_overlap: 0.3  # γ
  lifecycle:
    use: standard
    birth_score: 0.65  # φ
    confirm_after: 1
    keep_lost: 2s
    report_box: detected
