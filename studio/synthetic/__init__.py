"""Synthetic training sets: crops, and slides with annotations."""
