"""MuJoCo simulations, stepped in batches on threads."""
