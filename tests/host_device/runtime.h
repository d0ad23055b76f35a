// What the runtime offers to kernels: the twins of the instructions that span threads or time.
struct Dim { unsigned x; };
enum class HostType { tf32, f16, bf16, e4m3, e5m2, s8, u8 };

extern "C" {
extern Dim threadIdx, blockIdx;
extern unsigned char (*host_shared_memory)[];
void __syncthreads();

unsigned long long host_shuffle(unsigned long long bits, unsigned lane);
void host_ldmatrix(unsigned* words, const void* row, unsigned count, bool transpose);
void host_mma(void* d, const unsigned* a, const unsigned* b, HostType a_type, HostType b_type);

void host_cp_async(void* shared, const void* global, unsigned size, unsigned source_size);
void host_cp_async_commit();
void host_cp_async_wait_group(unsigned pending);
}
