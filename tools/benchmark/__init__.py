"""Times dnnl, PyTorch, torch.compile and CuPy on one GPU: `python -m tools.benchmark`."""
