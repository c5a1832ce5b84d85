"""Optimizers, natural gradients and target networks."""
