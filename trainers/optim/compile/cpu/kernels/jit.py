"""This machine's processor, and compiling kernels for it. Each is compiled once in a process."""

import functools
import threading
from typing import Any, NamedTuple

from llvmlite import binding

from . import Kernel

_COMPILING = threading.Lock()


class Processor(NamedTuple):
    lanes: int  # float32 values in its widest vector
    registers: int  # of such vectors
    is_x86: bool
    multiplies_pairs: bool = False  # of bfloat16. With AMX, torch's own products are the faster.


@functools.cache
def processor() -> Processor:
    if not binding.get_process_triple().startswith("x86"):
        return Processor(4, 32, False)
    features = _features().split(",")
    if "+avx512f" in features:
        return Processor(16, 32, True, "+avx512bf16" in features and "+amx-bf16" not in features)
    return Processor(8 if "+avx" in features else 4, 16, True)


def address(kernel: Kernel) -> int:
    with _COMPILING:
        return _compiled(kernel)


@functools.lru_cache(None, typed=True)  # or tuples of two classes could be equal
def _compiled(kernel: Kernel) -> int:
    machine, engine = _engine()
    name = f"troupe_{_compiled.cache_info().misses}"
    module = binding.parse_assembly(kernel.emit().module(name))
    module.verify()
    # The kernels are written as vector code, so they need few of LLVM's passes.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
    engine.add_module(module)
    engine.finalize_object()
    return int(engine.get_function_address(name))


@functools.cache
def _engine() -> tuple[Any, Any]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(binding.get_host_cpu_name(), _features(), jit=True)
    return machine, binding.create_mcjit_compiler(binding.parse_assembly(""), machine)


def _features() -> str:
    try:
        return str(binding.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list them on every system, and then goes by the CPU's name
        return ""
