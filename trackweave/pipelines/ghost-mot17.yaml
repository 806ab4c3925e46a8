version: 1
name: ghost-mot17
description: GHOST as published for MOT17 with private detections.
extends: ghost
stages:
  appearance: {adaptation: 1, adapt_score: 0, adapt_crops: 1, calibration: stored}
  motion: {window: 90, resize_lost: true}
  association:
    min_score: 0.5
    costs: [{use: proxy_distance, weight: 0.4}, {use: iou, weight: 0.6, inclusive: true}]
    max_cost: 0.7
    max_cost_lost: 0.7
  lifecycle: {birth_score: 0.55001, confirm_after: 1, keep_lost: 50}  # above 0.55, not at it
