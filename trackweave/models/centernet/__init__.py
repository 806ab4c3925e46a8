"""CenterNet (Zhou, Wang and Krähenbühl, 2019): objects as the peaks of a heatmap."""
