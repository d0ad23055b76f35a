"""The `dnnl` command."""
