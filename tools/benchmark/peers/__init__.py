"""The libraries that dnnl is timed against."""
