// A warp's tensor core product in f64, from sm_90 on. Every lane must make each call.
//
// Lane 4g + t holds these parts of the matrices:
//   a[i], of 16 x 4: row g + 8i, column t
//   b, of 4 x 8: row t, column g
//   d[i], of 16 x 8: row g + 8 (i / 2), column 2t + i % 2
#pragma once
#include "include/convert.cuh"

// d += a b.
DEVICE void dmma(f64 (&d)[4], const f64 (&a)[2], f64 b) {
#ifdef __CUDA_ARCH__
    asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64"
                 " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3]) : "d"(a[0]), "d"(a[1]), "d"(b));
#else
    host_dmma(d, a, b);
#endif
}

// The same for two such products, the second in a[2], a[3] and b[1]. That gains up to 4%, but
// takes more registers.
DEVICE void dmma(f64 (&d)[4], const f64 (&a)[4], const f64 (&b)[2]) {
#ifdef __CUDA_ARCH__
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
                 " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
                 : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#else
    host_dmma(d, a, b[0]);
    host_dmma(d, a + 2, b[1]);
#endif
}
