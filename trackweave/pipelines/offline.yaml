version: 1
name: offline
description: The default tracker, improved with hindsight once the last frame is in. For recordings, not live video.
extends: default
stages:
  appearance: {use: reid, model: reid-any, part_rows: 4, part_columns: 2}
  lifecycle: {report_tentative: true, report_box: detected}
  retrack: {use: retrack}
  drop_short: {use: drop_short, min_length: 0.3s}
  stitch:
    use: stitch
    max_gap: 3s
    max_offset: 0.6
    offset_per_second: 0
    max_resize: 1.2
    max_reversal: 0.3
    max_distance: null  # `reidentify` first finds out whether appearance can be trusted
  reidentify: {use: reidentify}
  fill_gaps: {use: fill_gaps, max_gap: 3s, max_shift: 3, min_overlap: 0.7}
  smooth: {use: smooth, seconds: 0.3, adapt: true, score_power: 2}
