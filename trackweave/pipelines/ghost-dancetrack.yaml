version: 1
name: ghost-dancetrack
description: GHOST as published for DanceTrack.
extends: ghost-mot17
stages:
  memory: {lost: latest}
  motion: {window: 5}
  association:
    min_score: 0.6
    costs: [{use: proxy_distance, weight: 0.6}, {use: iou, weight: 0.4, inclusive: true}]
    max_cost: 0.8
    max_cost_lost: 0.9
  lifecycle: {birth_score: 0.60001}
