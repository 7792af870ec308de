"""Dataset preparation: from images of real grains to square training frames."""
