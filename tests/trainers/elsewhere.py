"""A device that is not the CPU, for machines that have no other.

Its tensors are torch's `meta` ones, each shadowed by real numbers on the CPU. As on a GPU, mixing
them with the CPU's is an error, and so is handing them to numpy.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = "meta"
aten = torch.ops.aten
CROSSING = (aten._to_copy.default, aten.copy_.default)


@torch.inference_mode(False)  # torch may go on to mark it as a view of a normal tensor
def view(storage, like):
    empty = torch.empty(0, dtype=like.dtype, device=storage.device)
    return empty.set_(storage, like.storage_offset(), like.shape, like.stride())


class Elsewhere(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits = 0  # times that the host would have waited for the device
        self.kernels = 0

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        on_device = [tensor for tensor in tensors if tensor.is_meta]
        target = kwargs.get("device") and torch.device(kwargs["device"]).type
        # Layers are made on the meta device, with no numbers, before they get their weights.
        if (not on_device and target != DEVICE) or kernel is aten.uniform_.default:
            return kernel(*args, **kwargs)
        if kernel not in CROSSING and any(tensor.is_cpu and tensor.ndim for tensor in tensors):
            raise RuntimeError(f"{kernel} was given tensors on two devices.")
        self.kernels += 1
        crosses = kernel in CROSSING and (target == "cpu" or len(on_device) < len(tensors))
        tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        masked = kernel is not aten.index.Tensor or any(
            index.dtype == bool for index in tensors[1:]
        )
        self.waits += crosses or bool(masked and tags & {*kernel.tags})
        given, storages = {}, {}

        def real(value):
            if not (isinstance(value, torch.Tensor) and value.is_meta):
                return value
            storage = value.untyped_storage()
            shadow = view(storage.shadow, value)
            given[id(shadow)], storages[storage.shadow._cdata] = (value, shadow), storage
            return shadow

        def fake(value):
            if not isinstance(value, torch.Tensor):
                return value
            if id(value) in given:
                return given[id(value)][0]
            shadow = value.untyped_storage()
            if (storage := storages.get(shadow._cdata)) is None:
                storage = torch.UntypedStorage(shadow.nbytes(), device=DEVICE)
                storage.shadow = shadow
            return view(storage, value)

        args, kwargs = tree_map(
            real, (args, kwargs | ({"device": torch.device("cpu")} if target else {}))
        )
        result = kernel(*args, **kwargs)
        stays = target == "cpu" or (kernel is aten.copy_.default and tensors[0].is_cpu)
        return result if stays else tree_map(fake, result)
