// wgmma. Each warp works out its own 16 of the 64 rows.

// Reads 32 bytes of K from one row of A, or one column of B, as a matrix descriptor lays them out.
static void read_line(double* values, HostOperand operand, unsigned line) {
    const auto field = [&](int bit) { return (operand.descriptor >> bit & 0x3fff) * 16; };
    const size_t start = field(0), leading = field(16), stride = field(32);
    const size_t size = size_of(operand.type);
    const size_t row = 256 >> (operand.descriptor >> 62);
    if (row == 256 || operand.descriptor << 2 >> 48) fail("no swizzle, or a base offset");
    for (size_t k = 0; k < 32 / size; ++k) {
        const size_t offset = operand.is_k_major
            ? line / 8 * stride + line % 8 * row + k * size
            : line * size / row * leading + k / 8 * stride + k % 8 * row + line * size % row;
        const char* const element = block->shared + swizzled(start + offset, row);
        check_shared(element, size, size);
        values[k] = decode(operand.type, element);
    }
}

extern "C" void host_wgmma_fence() { self().has_wgmma_fence = true; }

// The operands are read, and the sums are written, only at the wait.
extern "C" void host_wgmma(void* d, unsigned columns, HostOperand a, HostOperand b, bool adds) {
    if (!self().has_wgmma_fence) fail("a wgmma without a fence before it");
    struct Lane { uint32_t* d; unsigned columns; HostOperand a, b; bool adds; };
    Lane own{(uint32_t*)d, columns, a, b, adds};
    as_warp<Lane>(own, [](Lane* const* lanes) {
        const Lane first = *lanes[0];
        std::vector<uint32_t*> sums;
        std::vector<const uint16_t*> held;
        for (unsigned l = 0; l < WARP; ++l) {
            if (lanes[l]->a.descriptor != first.a.descriptor ||
                lanes[l]->b.descriptor != first.b.descriptor)
                fail("a wgmma whose lanes have different descriptors");
            sums.push_back(lanes[l]->d);
            held.push_back((const uint16_t*)lanes[l]->a.registers);
        }
        block->threads[threadIdx.x / WARP * WARP].products.start([=] {
            double rows[16][32], column[32];
            for (unsigned m = 0; m < 16; ++m) {
                if (!held[0]) read_line(rows[m], first.a, threadIdx.x / WARP % 4 * 16 + m);
                else for (unsigned k = 0; k < 16; ++k) {
                    const uint16_t* const own = held[m % 8 * 4 + k % 8 / 2];
                    rows[m][k] = decode(first.a.type, own + k / 8 * 4 + m / 8 * 2 + k % 2);
                }
            }
            for (unsigned n = 0; n < first.columns; ++n) {
                read_line(column, first.b, n);
                for (unsigned m = 0; m < 16; ++m) {
                    uint32_t* sum = sums[m % 8 * 4 + n % 8 / 2] + n / 8 * 4 + m / 8 * 2 + n % 2;
                    if (!first.adds) *sum = 0;
                    accumulate(sum, first.a.type, rows[m], column);
                }
            }
        });
    });
}

extern "C" void host_wgmma_commit() { self().products.commit(); }

extern "C" void host_wgmma_wait(unsigned pending) {
    // The other warps go first: one may have been told too early that it can overwrite a tile.
    has_progressed = true;
    wait_until(READY, [] { return true; });
    self().products.wait(pending);
    self().has_wgmma_fence &= pending > 0;
    host_shuffle(0, 0);  // the first lane has done the work of all
}
