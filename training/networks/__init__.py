"""The StyleGAN2 generator, discriminator and encoder."""
