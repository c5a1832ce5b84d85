"""Compiling a step to machine code, for the processor that it runs on.

`tracing` records the step's torch operators, which `pointwise`, `lowering` and `products` turn
into the instructions of a `graph`. `passes` fuses those, `branches` and `memory` plan where they
run, and `kernels` generates their code with LLVM. A `program` then runs its `job`s on `threads`.
"""
