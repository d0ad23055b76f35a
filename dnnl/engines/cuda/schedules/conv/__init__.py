"""Direct convolutions: the generic kernels, and those for groups of few channels."""
