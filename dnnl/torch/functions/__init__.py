"""A file for each primitive: its functions, its modules and its operators `torch.ops.dnnl.*`."""
