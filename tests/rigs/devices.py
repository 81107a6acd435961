"""Stands in for a GPU: torch's meta device, made as strict about mixing devices as CUDA is."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_COPIES = (torch.ops.aten.to, torch.ops.aten._to_copy)


class OneDevice(TorchDispatchMode):
    """Meta alone lets a CPU tensor into convolutions, embeddings and gathers."""

    def __init__(self, may_read=True):
        super().__init__()
        self.may_read = may_read

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        to_cpu = any(isinstance(leaf, torch.device) and leaf.type == "cpu" for leaf in leaves)
        if func.overloadpacket in _COPIES and args[0].is_meta and to_cpu:  # meta holds no values
            assert self.may_read, "this would wait for the device"
            return torch.zeros(args[0].shape, dtype=args[0].dtype)
        devices = {
            tensor.device.type for tensor in tensors if tensor.ndim
        }  # CUDA takes CPU scalars
        assert len(devices) < 2, f"{func} mixes {devices}"
        return func(*args, **kwargs)
