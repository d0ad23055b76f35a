"""The reference engine: NumPy, in f64 or exact integers, short enough to be plainly right.

It shares no index or arithmetic code with the CUDA engine, since a fault in shared code would
pass every comparison between the two.
"""
