"""CUDA graphs: launching thousands of small kernels takes longer than running them."""

from collections.abc import Callable

import torch


class CudaGraph:
    """Runs a step as usual a few times, then records it as a CUDA graph and replays that."""

    def __init__(self, step: Callable[[], None]) -> None:
        self._step, self._calls = step, 0
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self) -> None:
        self._calls += 1
        if self._calls <= 2:
            torch.cuda.synchronize()
            with (
                torch.cuda.stream(torch.cuda.Stream()),
                torch.backends.cudnn.flags(True, benchmark=True),
            ):
                self._step()
            torch.cuda.synchronize()
            return
        if self._calls == 3:
            with torch.backends.cudnn.flags(True, benchmark=True), torch.cuda.graph(self._graph):
                self._step()
        self._graph.replay()
