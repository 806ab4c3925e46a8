version: 1
name: accurate
description: The default tracker plus appearance, which settles close calls and recognises objects that come back.
extends: default
stages:
  appearance: {use: reid}
  memory: {use: gallery, active: moving_average, lost: min, min_confidence: 0.5, refresh: 5}
  strong:
    costs:
      - {use: likelihood}
      - {use: iou, weight: 0.15}
      - {use: class}
      - {use: rotated_iou, weight: 0.85, optional: true}
      - {use: proxy_distance, weight: 0.6, doubt_iou: 0.3, optional: true}
  returning:
    use: hungarian
    before: tentative
    tracks: [lost]
    min_confidence: 0.8
    costs: [{use: proxy_distance, optional: true}, {use: class, weight: 0, gate: 0.5}]
    max_cost: 0.2  # strict, since a wrong return does more harm than a missed one
  lifecycle: {keep_lost: 3s}
