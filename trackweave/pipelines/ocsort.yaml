version: 1
name: ocsort
description: OC-SORT (Cao et al., 2023). SORT that trusts observations over its filter after an occlusion.
class_groups: all
stages:
  detector: {use: hub, odds: null}  # tames the scores of DETR for fixed thresholds
  motion: {use: kalman, form: area, hold_lost_size: false, retrace_gaps: true}
  heading:
    use: hungarian
    min_score: 0.6001  # limits are inclusive, and the paper's test is score > 0.6
    rule: reject
    shortcut: true
    costs:
      - {use: iou, gate: 0.7, gate_after: true}
      - {use: direction, weight: 0.2}
    max_cost: 1
  recovery:
    use: hungarian
    min_score: 0.6001
    against: last_seen
    rule: reject
    costs: [{use: iou, gate: 0.7, gate_after: true}]
    max_cost: 1
  lifecycle:
    use: standard
    birth_score: 0.6001
    confirm_after: 4
    reconfirm: true
    warm_up: 3
    keep_lost: 30
    keep_tentative: 30
    report_box: detected
