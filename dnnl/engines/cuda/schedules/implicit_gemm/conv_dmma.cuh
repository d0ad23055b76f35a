// A convolution on gemm_dmma's mainloop.
#pragma once
#include "schedules/gemm/gemm_dmma.cuh"
#include "schedules/implicit_gemm/conv_simt.cuh"
