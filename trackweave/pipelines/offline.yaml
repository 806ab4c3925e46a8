version: 1
name: offline
description: The default tracker, improved with hindsight once the last frame is in. For recordings, not live video.
extends: default
stages:
  lifecycle: {report_tentative: true, report_box: detected}
  stitch: {use: stitch}
  drop_short: {use: drop_short}
  smooth: {use: smooth, trust_from: 0.8}
  fill_gaps: {use: fill_gaps, max_shift: 1}
