"""`ops.fuse`: a function of arrays, traced into a graph."""
