"""Segmenting one grain and measuring its shape."""
