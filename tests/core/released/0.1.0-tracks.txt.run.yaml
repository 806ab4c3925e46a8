format_version: 1
complete: true
command: trackweave track boxes.txt --recipe tracks.txt.run.yaml
input:
  source: boxes.txt
  name: boxes
  fps: 30.0
  size: null
  detections: boxes.txt
  fingerprint: sha256:a44878efb009df3ef599547f01f4c826c935ff3dc56d1ff3c8928fe9a8241488
  stage_files: {}
counts: {frames: 3, invalid detections: 0}
class_names: {}
versions: {python: 3.11.7, trackweave: 0.1.0, numba: 0.68.1, numpy: 2.4.6, scipy: 1.17.1}
recipe:
  version: 1
  name: default
  description: Online and fast, with no network beyond the detector. It follows the camera when it is given images.
  class_groups: []
  score_range: [0.0, 1.0]
  strict: false
  stages:
    detector:
      use: hub
      classes: []
      model: facebook/detr-resnet-50
      size: null
      runtime: auto
      odds: null
      min_score: 0.1
      max_iou: 0.7
    camera: {use: sparse_flow, size: 400, corners: 120}
    motion: {use: kalman, form: width_height, position_noise: 0.055, velocity_noise: 0.005, first_speed: 0.15, measurement_noise: 0.05, weak_doubt: 130.0, shrink_doubt: 20.0, size_noise: 0.7, growth_noise: 0.35, noise_fps: 30.0, shared_shift: 0.65, hold_lost_size: true, retrace_gaps: false}
    strong:
      use: hungarian
      kind: association
      min_score: 0.65
      max_score: null
      tracks: [active, lost]
      min_misses: 0
      max_misses: null
      cascade: false
      against: prediction
      combine: product
      max_cost: 0.92
      max_cost_lost: null
      rule: limit
      shortcut: false
      costs:
      - {use: iou, weight: 1.0, gate: null, gate_after: false, min_iou: 0.0, optional: false, times_score: false, buffer: 0.0, inclusive: false}
      - {use: height_iou, weight: 1.0, gate: null, gate_after: false, min_iou: 0.0, optional: false}
      - {use: footing, weight: 1.3, gate: null, gate_after: false, min_iou: 0.0, optional: false}
      - {use: score, weight: 0.75, gate: null, gate_after: false, min_iou: 0.0, optional: false, over: 3}
      - {use: weakness, weight: 0.4, gate: null, gate_after: false, min_iou: 0.0, optional: false}
    weak:
      use: hungarian
      kind: association
      min_score: 0.15
      max_score: null
      tracks: [active]
      min_misses: 0
      max_misses: null
      cascade: false
      against: prediction
      combine: product
      max_cost: 0.82
      max_cost_lost: null
      rule: limit
      shortcut: false
      costs:
      - {use: iou, weight: 1.0, gate: null, gate_after: false, min_iou: 0.0, optional: false, times_score: false, buffer: 0.0, inclusive: false}
      - {use: height_iou, weight: 1.0, gate: null, gate_after: false, min_iou: 0.0, optional: false}
      - {use: footing, weight: 1.3, gate: null, gate_after: false, min_iou: 0.0, optional: false}
      - {use: score, weight: 0.75, gate: null, gate_after: false, min_iou: 0.0, optional: false, over: 3}
      - {use: weakness, weight: 0.4, gate: null, gate_after: false, min_iou: 0.0, optional: false}
    tentative:
      use: hungarian
      kind: association
      min_score: 0.5
      max_score: null
      tracks: [tentative]
      min_misses: 0
      max_misses: null
      cascade: false
      against: prediction
      combine: product
      max_cost: 0.88
      max_cost_lost: null
      rule: limit
      shortcut: false
      costs:
      - {use: iou, weight: 1.0, gate: null, gate_after: false, min_iou: 0.0, optional: false, times_score: false, buffer: 0.0, inclusive: false}
      - {use: height_iou, weight: 1.0, gate: null, gate_after: false, min_iou: 0.0, optional: false}
      - {use: footing, weight: 1.3, gate: null, gate_after: false, min_iou: 0.0, optional: false}
      - {use: score, weight: 0.75, gate: null, gate_after: false, min_iou: 0.0, optional: false, over: 3}
      - {use: weakness, weight: 0.4, gate: null, gate_after: false, min_iou: 0.0, optional: false}
    lifecycle: {use: standard, birth_score: 0.67, report_box: blend, blend_from: 0.5, report_lost: 0, report_tentative: false, min_area: 0.0, max_aspect: null, typical_score: 0.82, confirm_after: 2, confirm_score: null, warm_up: 1, reconfirm: false, keep_lost: 1.5s, keep_tentative: 0, max_lost: 10000, birth_iou: 0.5, duplicate_iou: null, max_identities: null}
