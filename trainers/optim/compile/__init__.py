"""Running an optimizer's step without Python or autograd, with bit-identical results."""
