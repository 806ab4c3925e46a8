version: 1
name: botsort
description: BoT-SORT (Aharon et al., 2022). ByteTrack with a width-height filter that follows the camera.
extends: bytetrack
stages:
  camera: {use: sparse_flow}
  motion: {form: width_height}
  strong: {max_cost: 0.8}
  lifecycle: {report_tentative: true}
