"""What a frame is made of: boxes and fields, pairs, the track table, results."""
