"""Training and storing the taxon classifiers that read frames."""
