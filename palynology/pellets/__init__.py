"""Bee-pollen pellets, whose mix of colours tells their producer (Leal Campuzano et al. 2025)."""
