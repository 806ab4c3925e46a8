version: 1
name: ghost
description: GHOST (Seidenschwarz et al., 2023), set for the shipped re-id weights. Appearance and motion in one round.
stages:
  detector: {use: hub, odds: null}  # tames the scores of DETR for fixed thresholds
  appearance: {use: reid, adaptation: 1, adapt_score: 0.4}
  memory: {use: gallery, active: latest, lost: mean}
  motion: {use: adaptive_velocity, window: 10, resize_lost: false}
  association:
    use: hungarian
    rule: reject
    min_score: 0.4
    costs:
      - {use: proxy_distance, weight: 0.5}
      - {use: iou, weight: 0.5}
    max_cost: 0.7
    max_cost_lost: 0.69
  lifecycle: {use: standard, birth_score: 0.7, confirm_after: 1, keep_lost: 50, report_box: detected}
