version: 1
name: sort
description: SORT (Bewley et al., 2016). A Kalman filter and one round on overlap; scores are ignored.
class_groups: all
stages:
  detector: {use: hub, odds: null}  # tames the scores of DETR for fixed thresholds
  motion: {use: kalman, form: area, hold_lost_size: false}
  association:
    use: hungarian
    rule: reject
    shortcut: true
    costs: [{use: iou, gate: 0.7, gate_after: true}]
    max_cost: 1
  lifecycle:
    use: standard
    birth_score: 0
    confirm_after: 4
    reconfirm: true
    warm_up: 3
    keep_lost: 1
    keep_tentative: 1
