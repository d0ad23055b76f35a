"""The GPU engine: our own CUDA kernels, compiled by NVRTC and launched through CuPy."""
