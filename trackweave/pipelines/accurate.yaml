version: 1
name: accurate
description: The default tracker plus appearance, which settles close calls and recognises objects that come back.
extends: default
stages:
  appearance: {use: reid}
  memory: {use: moving_average, min_score: 0.6, refresh: 5}
  strong:
    max_misses: 1.5s
    costs:
      - {use: iou}
      - {use: height_iou}
      - {use: footing, weight: 1.3}
      - {use: score, weight: 0.65}
      - {use: weakness, weight: 0.35}
      - {use: proxy_distance, weight: 0.7, doubt_iou: 0.3, optional: true}
  returning:
    use: hungarian
    before: tentative
    tracks: [lost]
    min_score: 0.6
    costs: [{use: proxy_distance, optional: true}]
    max_cost: 0.4
  lifecycle: {keep_lost: 5s}
