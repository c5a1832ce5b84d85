"""Compiling a step to machine code, for the processor that it runs on.

`tracing` records the step's torch operators, and `pointwise` and `lowering` turn each into the
instructions of a `graph`. `passes` fuses those and plans their memory, `kernels` generates code
for them with LLVM, and a `program` runs it.
"""
