version: 1
name: ghost-mot20
description: GHOST as published for MOT20 with private detections.
extends: ghost-mot17
stages:
  appearance: {adaptation: 0}
  motion: {window: 10}
  association:
    min_score: 0.45
    costs: [{use: proxy_distance, weight: 0.2}, {use: iou, weight: 0.8, inclusive: true}]
    max_cost: 0.7
    max_cost_lost: 0.8
  lifecycle: {birth_score: 0.60001}
