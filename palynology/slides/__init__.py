"""Composing synthetic microscope slides from single grains."""
