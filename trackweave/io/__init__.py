"""Reading and writing boxes, videos, streams and results."""
