"""Reading an .onnx file, and checking that it is a Unity brain that needs nothing but itself."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message
from onnx import numpy_helper

from ..contract import UserError

Shape = tuple[int, ...]
MASKS, MEMORY = "action_masks", "recurrent_in"
_OBSERVATION = re.compile(r"obs_\d+|vector_observation|visual_observation_\d+")
_MAX_BYTES = 2**30
_MAX_SIZE = 2**24  # of one agent's row in an input or an output


@dataclass(frozen=True)
class BrainFile:
    """Version 2 is that of ML-Agents' packages 1.x, and 3 that of all later ones."""

    path: Path
    model: onnx.ModelProto
    version: int
    inputs: dict[str, Shape]  # without the batch axis
    continuous: int
    branches: Shape  # version 2 records only their sum
    outputs: dict[str, str]  # those that sample, under "continuous" and "discrete"

    @property
    def observations(self) -> dict[str, Shape]:
        return {name: shape for name, shape in self.inputs.items() if _OBSERVATION.fullmatch(name)}

    @property
    def memory_width(self) -> int:
        return self.inputs.get(MEMORY, (0,))[-1]

    def unscrambles(self, name: str) -> bool:
        """Whether it takes that table as Barracuda gives it, and so first swaps its axes."""
        readers = [node for node in self.model.graph.node if name in node.input]
        return bool(readers) and all(
            node.op_type == "Transpose" and [[*a.ints] for a in node.attribute] == [[0, 2, 1]]
            for node in readers
        )


def read(path: Path) -> BrainFile:
    model = _parse(path)
    _require_self_contained(path, model)
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    # A name that is not valid UTF-8 comes as bytes.
    inputs = {str(each.name): _shape(each) for each in graph.input if each.name not in weights}
    outputs = {each.name for each in graph.output}
    if any(entry.key == "troupe_version" for entry in model.metadata_props):
        raise UserError(
            f"{path} is a plain model, for programs other than Unity. Give --load the run or the "
            "checkpoint that it was exported from."
        )

    def constant(name: str) -> Shape:
        try:
            values = _constant(graph, name)
        except (ArithmeticError, LookupError, TypeError, ValueError):
            values = ()
        if not values or not all(0 <= value <= _MAX_SIZE for value in values):
            raise _not_a_brain(path, f"it has no valid {name}")
        return values

    if (version := constant("version_number")[0]) not in (2, 3):
        raise UserError(
            f"{path} is a brain of version {version}, and troupe plays versions 2 and 3. "
            "Export it with ML-Agents 1.0 or later, or upgrade troupe."
        )
    kinds = [kind for kind in ("continuous", "discrete") if f"{kind}_actions" in outputs]
    sizes = {kind: constant(f"{kind}_action_output_shape") for kind in kinds}
    if not kinds and "action" in outputs:  # from before hybrid actions
        kind = "continuous" if constant("is_continuous_control")[0] else "discrete"
        sizes = {kind: constant("action_output_shape")}
    sizes = {kind: size for kind, size in sizes.items() if all(size)}
    if not sizes:
        raise _not_a_brain(path, "it has no actions")
    for name, shape in inputs.items():
        if not (name in (MASKS, MEMORY) or _OBSERVATION.fullmatch(name)):
            raise _not_a_brain(path, f"its input {name[:60]!r} is not one of ML-Agents'")
        if not shape or min(shape) < 0 or math.prod(shape) > _MAX_SIZE:
            raise _not_a_brain(path, f"its input {name} has no usable size")
    continuous, branches = sizes.get("continuous", (0,))[0], sizes.get("discrete", ())
    has_one_output = version == 2 and len(sizes) == 1 and "action" in outputs
    names = {kind: "action" if has_one_output else f"{kind}_actions" for kind in sizes}
    file = BrainFile(path, model, version, inputs, continuous, branches, names)
    if not file.observations:
        raise _not_a_brain(path, "it takes no observations")
    if version == 2 and file.memory_width:
        raise UserError(
            f"{path} is a recurrent brain from com.unity.ml-agents 1.x, which neither troupe nor "
            "any later package can play. Train a new one."
        )
    return file


def _parse(path: Path) -> onnx.ModelProto:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise _not_a_brain(path, "it is larger than 1 GB")
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the name.") from None
    if data.startswith(b"version https://git-lfs"):
        raise UserError(f"{path} is only a pointer of Git LFS. Get the file with: git lfs pull")
    try:
        model = onnx.ModelProto.FromString(data)
    except DecodeError:
        model = onnx.ModelProto()
    if not (model.graph.node and model.opset_import):
        raise _not_a_brain(path, "it is damaged, or is no ONNX model")
    return model


def _require_self_contained(path: Path, model: onnx.ModelProto) -> None:
    """Other domains' operators can read files, and a subgraph can loop forever."""
    for part in _parts(model):
        if isinstance(part, onnx.TensorProto) and (part.data_location or part.external_data):
            raise UserError(
                f"{path} keeps its weights in another file, which troupe does not read. Save it as "
                "one file, as with onnx.save(onnx.load(name), name)."
            )
        if isinstance(part, onnx.NodeProto):
            has_subgraph = any(each.HasField("g") or each.graphs for each in part.attribute)
            if has_subgraph or part.domain not in ("", "ai.onnx"):
                raise _not_a_brain(path, f"Unity has no operator {part.op_type[:60]!r}")


def _parts(message: Message) -> Iterator[Message]:
    """Every message inside it, at any depth."""
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield part
                yield from _parts(part)


def _shape(value: onnx.ValueInfoProto) -> Shape:
    """An axis of no fixed size has -1."""
    axes = value.type.tensor_type.shape.dim[1:]
    return tuple(axis.dim_value if axis.HasField("dim_value") else -1 for axis in axes)


def _constant(graph: onnx.GraphProto, name: str) -> Shape:
    """An exporter may write one as a weight, as a Constant node, or as an Identity of either."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            tensors[node.output[0]] = node.attribute[0].t
        elif node.op_type == "Identity" and node.input[0] in tensors:
            tensors[node.output[0]] = tensors[node.input[0]]
    return tuple(map(int, numpy_helper.to_array(tensors[name]).flat))


def _not_a_brain(path: Path, reason: str) -> UserError:
    return UserError(
        f"{path} is not a Unity brain: {reason}. Give a model that mlagents-learn or troupe wrote "
        "for a Unity scene."
    )
