version: 1
name: accurate
description: The default tracker plus appearance, which settles close calls and recognises objects that come back.
extends: default
stages:
  appearance: {use: reid}
  memory: {use: gallery, active: moving_average, lost: min, min_score: 0.5, refresh: 5}
  strong:
    max_misses: 1.5s
    costs:
      - {use: iou}
      - {use: height_iou}
      - {use: footing, weight: 1.3}
      - {use: score, weight: 0.75}
      - {use: weakness, weight: 0.4}
      - {use: proxy_distance, weight: 0.6, doubt_iou: 0.3, optional: true}
  returning:
    use: hungarian
    before: tentative
    tracks: [lost]
    min_score: 0.7
    costs: [{use: proxy_distance, optional: true}]
    max_cost: 0.2  # strict, since a wrong return does more harm than a missed one
  lifecycle: {keep_lost: 3s}
