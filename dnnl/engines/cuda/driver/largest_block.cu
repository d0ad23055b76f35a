// Never launched. The driver is asked how many such blocks a cluster can have.
extern "C" __global__ void __launch_bounds__(1024) dnnl_largest_block() {}
