"""Measurements of quality and speed; the figures are in ``docs/measurements.md``."""
