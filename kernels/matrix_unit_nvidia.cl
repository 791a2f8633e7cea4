// NVIDIA's tensor cores, in inline PTX. INSTRUCTION 1 is mma.sync (compute capability 8.0 on), and 2 is wgmma (9.0).
#ifdef TYPE_F16
#define PTX_TYPES ".f16.f16"
#else
#define PTX_TYPES ".bf16.bf16"
#endif

#define SHARED(pointer) ((uint)(size_t)(pointer))

INLINE void start_copy(local uchar *to, global const T *from, const int count)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(SHARED(to)), "l"(from), "r"(2 * count) : "memory");
}

INLINE void end_copy_batch(void)
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

#if INSTRUCTION == 1

#define MULTIPLIES_IN_FLIGHT 0
#define TILE_ALIGNMENT 128
#define AWAIT_COPIES(batches) asm volatile("cp.async.wait_group %0;" ::"n"(batches) : "memory")
#define AWAIT_MULTIPLIES(sums, count)

// The 16 x 16 elements from (line, k) on, as four 8 x 8 quarters: lines first, then k.
INLINE void load_quarters(uint quarters[4], local const uchar *tile, const bool along_k, const int line, const int k)
{
    // Each lane names one 16-byte row of one quarter.
    const uint lane = get_local_id(0) % 32, row = lane % 8;
    const uint at = SHARED(tile) + tile_offset(along_k, line + lane / 8 % 2 * 8 + (along_k ? row : 0),
                                               k + lane / 16 * 8 + (along_k ? 0 : row));
#define LDMATRIX(transpose)                                                                         \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" transpose ".shared.b16 {%0, %1, %2, %3}, [%4];"   \
                 : "=r"(quarters[0]), "=r"(quarters[1]), "=r"(quarters[2]), "=r"(quarters[3]) : "r"(at))
    if (along_k)
        LDMATRIX("");
    else
        LDMATRIX(".trans");
}

INLINE void start_multiply(Fragments sums, local const uchar *a, local const uchar *b, const int2 corner)
{
    UNROLL for (int k = 0; k < BLOCK_K; k += 16) {
        uint lhs[FRAGMENTS_DOWN][4], rhs[FRAGMENTS_ACROSS / 2][4];
        UNROLL for (int i = 0; i < FRAGMENTS_DOWN; i++)
            load_quarters(lhs[i], a, A_ALONG_K, corner.x + 16 * i, k);
        UNROLL for (int j = 0; j < FRAGMENTS_ACROSS / 2; j++)
            load_quarters(rhs[j], b, B_ALONG_K, corner.y + 16 * j, k);
        UNROLL for (int i = 0; i < FRAGMENTS_DOWN; i++)
            UNROLL for (int j = 0; j < FRAGMENTS_ACROSS; j++)
                asm volatile("mma.sync.aligned.m16n8k16.row.col.f32" PTX_TYPES ".f32 "
                             "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                             : "+f"(sums[i][j][0]), "+f"(sums[i][j][1]), "+f"(sums[i][j][2]), "+f"(sums[i][j][3])
                             : "r"(lhs[i][0]), "r"(lhs[i][1]), "r"(lhs[i][2]), "r"(lhs[i][3]),
                               "r"(rhs[j / 2][j % 2]), "r"(rhs[j / 2][j % 2 + 2]));
    }
}

#else

// Four warps multiply 64 x WARP_N together, straight from local memory; WARP_M is 16. The host spells out the sums:
// WGMMA_OPERANDS is the PTX operand list, and WGMMA_SUMS(sums) their constraints.
// The driver compiles for sm_90, which lacks wgmma. So these lines start as comments, and the host retargets the PTX.
#define SM_90A "//sm_90a "
#define QUOTE(text) #text
#define TEXT(macro) QUOTE(macro)

#define MULTIPLIES_IN_FLIGHT 1
#define TILE_ALIGNMENT 1024  // the hardware takes the permutation from address bits
// wgmma reads through another path than the one by which the copies wrote, hence the fence.
#define AWAIT_COPIES(batches) \
    asm volatile("cp.async.wait_group %0; fence.proxy.async.shared::cta;" ::"n"(batches) : "memory")
#define AWAIT_MULTIPLIES(sums, count) \
    asm volatile(SM_90A "wgmma.wait_group.sync.aligned " TEXT(count) ";" : WGMMA_SUMS(sums)::"memory")

// Describes 16 steps of K, from (line, k) on: where they start, and the bytes between slabs and between 8 rows.
INLINE ulong descriptor(local const uchar *tile, const bool along_k, const int line, const int k)
{
    const ulong start = (SHARED(tile) + tile_offset(along_k, line, 0) & 0x3FFFF) / 16 + tile_offset(along_k, 0, k) / 16;
    const ulong slab_step = along_k ? 1 : SLAB_BYTES / 16, rows_step = 8 * 128 / 16, swizzle_128_bytes = 1;
    return start | slab_step << 16 | rows_step << 32 | swizzle_128_bytes << 62;
}

INLINE void start_multiply(Fragments sums, local const uchar *a, local const uchar *b, const int2 corner)
{
    asm volatile(SM_90A "wgmma.fence.sync.aligned;" ::: "memory");
    UNROLL for (int k = 0; k < BLOCK_K; k += 16)
        asm volatile(SM_90A "wgmma.mma_async.sync.aligned.m64n" TEXT(WARP_N) "k16.f32" PTX_TYPES " " WGMMA_OPERANDS ";"
                     : WGMMA_SUMS(sums)
                     : "l"(descriptor(a, A_ALONG_K, corner.x / 64 * 64, k)), "l"(descriptor(b, B_ALONG_K, corner.y, k)),
                       "n"(1 - A_ALONG_K), "n"(1 - B_ALONG_K));
    asm volatile(SM_90A "wgmma.commit_group.sync.aligned;" ::: "memory");
}

#endif
