"""Many latents to pixels, as fast as the device allows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from palynology.images import Floats, Pixels
from palynology.tensors import from_tensor
from training.generator import Generator


def draw(generator: Generator, ws: Floats) -> Pixels:
    """N × num_ws × w_dim to N images."""
    latents = torch.tensor(ws).to(generator.const)

    @torch.inference_mode()
    def one(batch: Tensor) -> Pixels:
        return from_tensor(generator(batch))

    pixels_at_once, threads = 2**17 if latents.is_cpu else 2**22, torch.get_num_threads()
    batches = latents.split(max(1, min(256, pixels_at_once // generator.shape.resolution**2)))
    if not latents.is_cpu or not 1 < threads <= len(batches):
        return np.concatenate([one(batch) for batch in batches])
    try:  # A batch for each core is faster than all cores on each batch.
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return np.concatenate(list(pool.map(one, batches)))
    finally:
        torch.set_num_threads(threads)  # The workers' setting is also the default for new threads.
