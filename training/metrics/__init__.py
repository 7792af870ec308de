"""Metrics that compare generated grains with real ones."""
