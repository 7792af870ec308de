"""Scripts that make the bundled models and the documentation's screenshots."""
