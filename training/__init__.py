"""StyleGAN training: datasets, networks, the training loop, metrics and taxon classifiers."""
