"""Classifiers that name a grain's taxon, and their calibration."""
