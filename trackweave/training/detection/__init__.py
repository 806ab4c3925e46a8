"""Training CenterNet: examples from labels or from a teacher, their augmentation, and the task."""
