"""Projection: finding the latent that reconstructs a real grain."""
