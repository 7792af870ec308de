"""Data-parallel training under ``torchrun``. Without it, there is a single worker."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from palynology.nn.devices import best_device


@dataclass(frozen=True)
class Workers:
    rank: int = 0
    count: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, which alone tracks the time budget and writes files."""
        return self.rank == 0

    def average(self, *tensors: Tensor) -> None:
        """Replace each tensor by its mean over the workers."""
        for tensor in tensors if self.count > 1 else ():
            distributed.all_reduce(tensor)
            tensor.div_(self.count)

    def barrier(self) -> None:
        self.average(torch.zeros(1))

    def broadcast[T](self, value: T) -> T:
        """Return rank 0's ``value`` on every worker."""
        box = [value]
        if self.count > 1:
            distributed.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]


ALONE = Workers()


@contextmanager
def process_group() -> Iterator[Workers]:
    """Join ``torchrun``'s process group, if any, with one GPU per worker under CUDA."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "LOCAL_RANK" not in os.environ:
        yield ALONE
        return
    on_cuda = best_device().type == "cuda"
    if on_cuda:
        torch.cuda.set_device(best_device())
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_cuda else "gloo")
    try:
        yield Workers(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
