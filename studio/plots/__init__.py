"""Figures of grains, detections and the morphospace."""
