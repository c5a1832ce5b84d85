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
        tensors = [it for it in tree_leaves((args, kwargs)) if isinstance(it, torch.Tensor)]
        away = [it for it in tensors if it.is_meta]
        target = kwargs.get("device") and torch.device(kwargs["device"]).type
        # Layers are made on the meta device, with no numbers, before they get their weights.
        if (not away and target != DEVICE) or kernel is aten.uniform_.default:
            return kernel(*args, **kwargs)
        if kernel not in CROSSING and any(it.is_cpu and it.ndim for it in tensors):
            raise RuntimeError(f"{kernel} was given tensors on two devices.")
        self.kernels += 1
        crosses = kernel in CROSSING and (target == "cpu" or len(away) < len(tensors))
        tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        masked = kernel is not aten.index.Tensor or any(it.dtype == bool for it in tensors[1:])
        self.waits += crosses or bool(masked and tags & {*kernel.tags})
        given, storages = {}, {}

        def real(it):
            if not (isinstance(it, torch.Tensor) and it.is_meta):
                return it
            storage = it.untyped_storage()
            shadow = view(storage.shadow, it)
            given[id(shadow)], storages[storage.shadow._cdata] = (it, shadow), storage
            return shadow

        def fake(it):
            if not isinstance(it, torch.Tensor):
                return it
            if id(it) in given:
                return given[id(it)][0]
            shadow = it.untyped_storage()
            if (storage := storages.get(shadow._cdata)) is None:
                storage = torch.UntypedStorage(shadow.nbytes(), device=DEVICE)
                storage.shadow = shadow
            return view(storage, it)

        args, kwargs = tree_map(
            real, (args, kwargs | ({"device": torch.device("cpu")} if target else {}))
        )
        result = kernel(*args, **kwargs)
        stays = target == "cpu" or (kernel is aten.copy_.default and tensors[0].is_cpu)
        return result if stays else tree_map(fake, result)
