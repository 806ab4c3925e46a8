version: 1
name: ghost-bdd100k
description: GHOST as published for BDD100K.
extends: ghost-mot17
stages:
  motion: {window: 10}
  association:
    min_score: 0.35
    costs: [{use: proxy_distance, weight: 0.6}, {use: iou, weight: 0.4, inclusive: true}]
    max_cost: 0.9
    max_cost_lost: 0.8
  lifecycle: {birth_score: 0.45001}
