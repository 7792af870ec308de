"""Synthetic training sets: labelled crops, and slides with boxes and outlines."""
