"""The StyleGAN: frames and datasets, networks, augmentation, the loop, checkpoints, scores."""
