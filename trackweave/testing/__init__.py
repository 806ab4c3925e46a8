"""Generated scenes, and checks for people who write plugins."""
