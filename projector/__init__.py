"""From a real grain to a latent."""
