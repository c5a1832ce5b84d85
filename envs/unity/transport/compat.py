"""Makes mlagents-envs 0.28.0 importable beside a current protobuf.

Its `*_pb2` modules were generated for protobuf 3, and later runtimes refuse to run them. Each one
still holds a valid description of its messages, so we build the module from that instead. Newer
releases of mlagents-envs are no way out: they need Python 3.10 and numpy 1.23.
"""

import ast
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any


def install() -> None:
    """From now on, plain imports of the package work."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def load(module: str) -> Any:
    """Import `mlagents_envs.<module>`."""
    return importlib.import_module(f"mlagents_envs.{module}")


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (name.startswith("mlagents_envs.") and name.endswith("_pb2")):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        from google.protobuf import descriptor_pb2, descriptor_pool
        from google.protobuf.internal import builder

        description = _description(Path(self.path))
        for dependency in descriptor_pb2.FileDescriptorProto.FromString(description).dependency:
            importlib.import_module(dependency.removesuffix(".proto").replace("/", ".") + "_pb2")
        names = vars(module)
        file = names["DESCRIPTOR"] = descriptor_pool.Default().AddSerializedFile(description)
        builder.BuildMessageAndEnumDescriptors(file, names)
        builder.BuildTopDescriptorsAndMessages(file, module.__name__, names)


def _description(source: Path) -> bytes:
    """Extract the bytes that a generated module passes as `serialized_pb=_b('...')`."""
    for node in ast.walk(ast.parse(source.read_bytes())):
        match node:
            case ast.keyword("serialized_pb", ast.Call(args=[ast.Constant(str(text))])):
                return text.encode("latin1")
    raise ImportError(f"{source} is not from mlagents-envs 0.28.0.")
