version: 1
name: accurate
description: The default tracker plus the pixels, which settle close calls, bridge misses and recognise who returns.
extends: default
stages:
  appearance: {use: reid, model: reid-any, part_rows: 4, part_columns: 2}
  follower: {use: median_flow, size: 448}
  memory: {use: profile}
  strong:
    costs: &similarity
      - {use: likelihood}
      - {use: iou, weight: 0.15}
      - {use: class}
      - {use: rotated_iou, weight: 0.85, optional: true}
      - {use: appearance_evidence, optional: true}
  weak: {costs: *similarity}
  followed: {use: following, before: tentative}
  returning: {use: returning}
