"""Exporting synthetic training sets."""
