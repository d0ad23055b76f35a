// What the runtime offers to kernels: the twins of the instructions that span threads or time.
struct Dim { unsigned x; };
enum class HostType { tf32, f16, bf16, e4m3, e5m2, s8, u8 };
struct HostOperand {
    unsigned long long descriptor;
    HostType type;
    bool is_k_major;
    const unsigned* registers;  // in place of a descriptor
};
constexpr int HOST_OWN_RANK = -1;

extern "C" {
extern Dim threadIdx, blockIdx, blockDim;
extern unsigned char (*host_shared_memory)[];

void __syncthreads();
void host_named_barrier(unsigned number, unsigned threads);
void host_named_arrive(unsigned number, unsigned threads);
void host_cluster_arrive();
void host_cluster_wait();

void host_mbarrier_init(void* mbarrier, unsigned arrivals);
void host_mbarrier_arrive(void* mbarrier, int rank, unsigned expected_bytes);
void host_mbarrier_wait(const void* mbarrier, unsigned parity);
void host_store_async(const void* mbarrier, unsigned rank, void* target, const void* value,
                      unsigned size);

unsigned long long host_shuffle(unsigned long long bits, unsigned lane);
void host_ldmatrix(unsigned* words, const void* row, unsigned count, bool transpose);
void host_stmatrix(void* row, const unsigned* words);
void host_mma(void* d, const unsigned* a, const unsigned* b, HostType a_type, HostType b_type);
void host_dmma(double* d, const double* a, double b);

void host_cp_async(void* shared, const void* global, unsigned size, unsigned source_size);
void host_cp_async_commit();
void host_cp_async_wait_group(unsigned pending);

// `ranks` is a mask of the blocks of a multicast, or 0. Only im2col has `offsets`.
void host_tma_load(void* tile, const void* tensor_map, unsigned rank, const int* corner,
                   const unsigned short* offsets, const void* mbarrier, unsigned ranks);
void host_tma_store(const void* tile, const void* tensor_map, unsigned rank, const int* corner,
                    bool is_im2col);
void host_bulk_commit();
void host_bulk_wait(unsigned pending);
void host_bulk_load(void* shared, const void* global, unsigned size, const void* mbarrier);
void host_bulk_add(float* global, const float* shared, unsigned size);

void host_wgmma_fence();
void host_wgmma(void* d, unsigned columns, HostOperand a, HostOperand b, bool adds);
void host_wgmma_commit();
void host_wgmma_wait(unsigned pending);
}
