"""CUDA graphs, which avoid the cost of launching thousands of small kernels one by one."""

from collections.abc import Callable

import torch


class CudaGraph:
    """Wraps a step: two calls warm up, the third captures a CUDA graph, and the rest replay it."""

    def __init__(self, step: Callable[[], None]) -> None:
        self._step, self._calls = step, 0
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self) -> None:
        self._calls += 1
        if self._calls <= 2:
            torch.cuda.synchronize()
            stream = torch.cuda.Stream()
            with torch.cuda.stream(stream), torch.backends.cudnn.flags(True, benchmark=True):
                self._step()
            torch.cuda.synchronize()
            return
        if self._calls == 3:
            with torch.backends.cudnn.flags(True, benchmark=True), torch.cuda.graph(self._graph):
                self._step()
        self._graph.replay()
