"""Pointwise work through tiles in shared memory, for inputs that lie in another order."""
