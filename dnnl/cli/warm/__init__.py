"""`dnnl warm`."""
