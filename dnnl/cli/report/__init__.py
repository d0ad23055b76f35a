"""`dnnl report`: sums up a verbose log."""
