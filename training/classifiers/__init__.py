"""Training and storage of the taxon classifiers."""
