"""The operators `torch.ops.dnnl.*`: their kernels, result layouts and derivatives."""
