"""A stand-in for an accelerator without float64, such as Apple's GPUs.

Its tensors say that they are on the meta device, and hold their values on the CPU. It refuses float64 and mixed
devices, and hands our ops to the kernel that they have for accelerators.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
_CPU = torch.device("cpu")


class Remote(torch.Tensor):
    has_float64 = False

    def __new__(cls, values):
        if values.dtype == torch.float64 and not cls.has_float64:
            raise TypeError("This device has no float64.")
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(cls, values.shape, dtype=values.dtype, device=DEVICE, **layout)
        tensor.on_cpu = values
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    def new_tensor(self, data, dtype=None):
        # torch would make this one without asking the dispatch mode.
        return torch.tensor(data, dtype=dtype or self.dtype).to(DEVICE)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise RuntimeError("Use the device inside `with StandIn():`.")


class StandIn(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten._pin_memory.default:
            return args[0].clone()
        kwargs = dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        remote = any(tensor.is_meta for tensor in tensors)
        if remote and func.namespace == "hpfilter":
            with self:
                return func._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
        may_mix = func in (torch.ops.aten.copy_.default, torch.ops.aten.index.Tensor)
        if remote and not may_mix and any(tensor.is_cpu and tensor.ndim for tensor in tensors):
            raise RuntimeError(f"{func} was given tensors on two devices.")
        if kwargs.get("device") is not None:
            remote = kwargs["device"] == DEVICE
            kwargs["device"] = _CPU
        given = {id(tensor.on_cpu): tensor for tensor in tensors if isinstance(tensor, Remote)}
        args, kwargs = tree_map_only(Remote, lambda tensor: tensor.on_cpu, (args, kwargs))
        result = func(*args, **kwargs)
        if not remote:
            return result
        return tree_map_only(torch.Tensor, lambda one: given[id(one)] if id(one) in given else Remote(one), result)
