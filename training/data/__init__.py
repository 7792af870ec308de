"""Turning real grains into the square frames that the generator learns from."""
