version: 1
name: multi-camera
description: The default tracker in each of several cameras, with ids that they share. For a scene, not for one video.
extends: default
stages:
  appearance: {use: reid, model: reid-any, part_rows: 4, part_columns: 2}
  position: {use: position}
  continuity: {use: continuity}
  resemblance: {use: resemblance}
  travel_time: {use: travel_time}
  linking: {use: consensus}
