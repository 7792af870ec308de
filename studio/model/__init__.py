"""The model folder and everything stored in it."""
