// What the sliding products on tensor cores share. Their factors are f16 or bf16.
#pragma once
#include "include/arch/mma.cuh"
#include "include/arch/pairs.cuh"
#include "schedules/conv/direct_sums.cuh"
#include "schedules/conv/sliding_results.cuh"
#include "schedules/conv/staged_rows.cuh"

template <int STRIPS> struct WarpProduct {
    using Acc = f32;
    using Order = MmaOrder<STRIPS>;

    static DEVICE u32 thread() { return Order::thread(); }

    template <class Rows> static DEVICE Rows prepared(const Rows& rows) { return rows; }

    // A channel of two columns in one register. Past the row's end, there are zeros.
    // Fragments that share one each need a `copy`, or they are put together anew for every product.
    template <class Row>
    static DEVICE u32 paired(const Row& row, int low, int high, int channel, u32 copy = 0) {
        const auto pair = [&](int column) {
            return column < Row::SPAN ? row.pair(column, channel) : 0;
        };
        return permuted_copy(pair(low), pair(high), channel % 2 ? 0x7632 : 0x5410, copy);
    }

    // d += a b, where d is a quad of some sums.
    template <class T, class Sums>
    static DEVICE void multiply(Sums& sums, int quad, const Vec<u32, 4>& a, const Vec<u32, 2>& b) {
        Vec<f32, 4> d = generated<4>([&](int e) { return sums[4 * quad + e]; });
        mma<T, T>(d.data, a.data, b.data);
        PRAGMA_UNROLL for (int e = 0; e < 4; ++e) sums[4 * quad + e] = d[e];
    }

    // Hands the first slots' sums to the threads that store them, through the start of shared
    // memory. `element` says where in its row each sum belongs.
    template <int SLOTS, int COUNT, class Element>
    static DEVICE auto handed_over(const Vec<f32, COUNT>* slots, Element element) {
        const auto place = [](int quad, u32 thread) {  // neighbouring strips take other banks
            return shared_at<f32>(16 * (quad * THREADS + (thread ^ (thread / 16 % 2 * 4))));
        };
        PRAGMA_UNROLL for (int i = 0; i < SLOTS * COUNT; i += 4) {
            const auto quad = generated<4>([&](int e) { return slots[i / COUNT][i % COUNT + e]; });
            store_vec(place(i / 4, thread()), quad);
        }
        __syncthreads();
        Vec<Vec<f32, COUNT>, SLOTS> rows;
        PRAGMA_UNROLL for (int i = 0; i < SLOTS * COUNT; i += 4) {
            const auto quad = bit_cast<Vec<f32, 4>>(load_word<4>(place(i / 4, threadIdx.x)));
            PRAGMA_UNROLL for (int e = 0; e < 4; ++e)
                rows[i / COUNT][element(i % COUNT + e)] = quad[e];
        }
        return rows;
    }
};

// The sums at a position of the results, without tensor cores.
template <class Sums> struct alignas(8) ExactSums {
    Sums sums;
    Index channels, width, height, depth;

    DEVICE auto operator()(Index position) const {
        const Index pixel = position / channels, line = pixel / width, plane = line / height;
        const Index channel = position % channels;
        return sums.of(plane / depth, plane % depth, line % height, pixel % width, channel)[0];
    }
};
