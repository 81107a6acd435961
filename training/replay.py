"""CUDA graphs. A training step is over a thousand small kernels, which a GPU runs faster than
Python can launch them. Recorded once, they are launched all together.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

Inputs = dict[str, Any]  # tensors on the device, and hashable values
Outputs = dict[str, Tensor]

_WARM_UP = 2  # plain calls, in which libraries choose their kernels and states are allocated


class Replayed:
    """Does what `function` does, with a graph for each set of shapes and plain values.

    Python runs only while it is recorded. So the function may not wait for the device, and all else
    that it reads or writes must be tensors that stay where they are in memory.
    """

    def __init__(self, function: Callable[[Inputs], Outputs]) -> None:
        self._function, self._stream = function, torch.cuda.Stream()
        self._calls: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Inputs, Outputs]] = {}

    def __call__(self, inputs: Inputs) -> Outputs:
        tensors = {name: each for name, each in inputs.items() if isinstance(each, Tensor)}
        kind = tuple((inputs | {name: each.shape for name, each in tensors.items()}).items())
        self._calls[kind] += 1
        if self._calls[kind] <= _WARM_UP:
            return self._warm_up(inputs)
        if kind not in self._graphs:
            graph, held = torch.cuda.CUDAGraph(), {name: t.clone() for name, t in tensors.items()}
            # Other threads, such as the one that fetches batches, may go on using the device.
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._graphs[kind] = graph, held, self._function(inputs | held)
        graph, held, outputs = self._graphs[kind]
        for name, tensor in tensors.items():
            held[name].copy_(tensor)
        graph.replay()
        return {name: output.clone() for name, output in outputs.items()}

    def _warm_up(self, inputs: Inputs) -> Outputs:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            outputs = self._function(inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return outputs
