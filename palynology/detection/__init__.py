"""Finding and counting grains in whole fields, and training the pipeline that does it."""
