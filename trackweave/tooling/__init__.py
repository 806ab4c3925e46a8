"""Tools for people who write recipes and plugins: descriptions, the JSON Schema, advice and new packages."""
