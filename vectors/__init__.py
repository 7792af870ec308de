"""Trait vectors, edits and interpolation."""
