"""Linking stages, which decide what object each camera's boxes show."""
