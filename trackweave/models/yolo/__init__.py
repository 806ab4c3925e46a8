"""The ONNX files that Ultralytics exports: what they take and what they give. Needs no torch."""
