"""Real pollen: images and their scale, outlines, traits, annotations, classifiers, detection.

Coordinates are ``(x, y)`` in pixels from the top left *corner* of an image, so the centre of the
first pixel is ``(0.5, 0.5)``. Boxes are ``(x0, y0, x1, y1)`` in the same system.
"""
