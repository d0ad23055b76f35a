"""Graphs of operations, which are cut into fused partitions and run as a whole."""
