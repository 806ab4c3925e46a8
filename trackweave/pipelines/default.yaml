version: 1
name: default
description: Online and fast, with no network beyond the detector. It follows the camera when it is given images.
stages:
  detector: {use: hub}
  camera: {use: sparse_flow}
  motion: {use: kalman}
  association:
    use: mutual_best
    min_score: 0.1
    combine: product
    costs:
      - {use: iou}
      - {use: height_iou, weight: 2}
      - {use: score, weight: 1.5}
    max_cost: 0.92
  lifecycle: {use: standard, birth_score: 0.7, birth_iou: 0.7, report_box: blend}
