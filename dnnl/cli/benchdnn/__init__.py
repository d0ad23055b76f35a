"""`dnnl benchdnn`: runs problems and reports on them."""
