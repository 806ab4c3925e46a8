version: 1
name: deepsort
description: DeepSORT (Wojke et al., 2017). A cascade on appearance, gated by the filter, then overlap for what is left.
class_groups: all
stages:
  detector: {use: hub, odds: null}  # tames the scores of DETR for fixed thresholds
  appearance: {use: reid, calibration: stored}
  memory: {use: gallery, active: min, lost: min, size: 100}
  motion: {use: kalman, form: aspect_height, hold_lost_size: false}
  cascade:
    use: hungarian
    rule: clamp
    cascade: true
    tracks: [active, lost]
    max_misses: 29
    min_score: 0.3
    costs: [{use: proxy_distance}, {use: mahalanobis, weight: 0, gate: 9.4877}]
    max_cost: 0.2
  overlap:
    use: hungarian
    rule: clamp
    tracks: [active, tentative]
    min_score: 0.3
    costs: [{use: iou}]
    max_cost: 0.7
  lifecycle: {use: standard, birth_score: 0.3, confirm_after: 3, warm_up: 0, keep_lost: 30, report_lost: 1}
