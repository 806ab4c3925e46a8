version: 1
name: offline
description: The default tracker, improved with hindsight once the last frame is in. For recordings, not live video.
extends: default
stages:
  strong: {max_cost: 0.9}
  lifecycle: {report_tentative: true, report_box: detected, keep_lost: 1.2s}
  drop_short: {use: drop_short, min_length: 0.3s}
  stitch: {use: stitch, max_gap: 3s, max_offset: 0.6, offset_per_second: 0, max_resize: 1.2, max_reversal: 0.3}
  fill_gaps: {use: fill_gaps, max_gap: 0.8s, max_shift: 1.5}
  smooth: {use: smooth, seconds: 0.08, trust_from: 0.8}
