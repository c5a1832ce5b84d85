"""Policies, critics, and the arithmetic that trains them."""
