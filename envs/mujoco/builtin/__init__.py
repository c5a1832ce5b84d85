"""Gymnasium's MuJoCo tasks, on batched simulations."""
