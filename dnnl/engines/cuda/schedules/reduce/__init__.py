"""Independent reductions along one set of axes, with pointwise work before and after them."""
