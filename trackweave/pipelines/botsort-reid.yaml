version: 1
name: botsort-reid
description: BoT-SORT with its appearance option. Close boxes that look alike cost less than their overlap says.
extends: botsort
stages:
  appearance: {use: reid, calibration: stored}
  memory: {use: moving_average, momentum: 0.9, min_score: 0.6}
  strong:
    combine: min
    costs:
      - {use: iou, inclusive: true, times_score: true}
      - {use: proxy_distance, weight: 0.5, gate: 0.5, min_iou: 0.5}
  tentative:
    combine: min
    costs:
      - {use: iou, inclusive: true, times_score: true}
      - {use: proxy_distance, weight: 0.5, gate: 0.5, min_iou: 0.5}
