"""The device, NVRTC and the disk cache. Nothing else in the engine uses CuPy."""
