"""PyTorch helpers that every network shares: devices, weights, backbones and augmentation."""
