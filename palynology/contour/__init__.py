"""A grain known by its outline: the radial signal, its descriptors, and a small CNN."""
