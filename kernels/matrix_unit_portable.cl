// A matrix unit in plain OpenCL C. It is slow, and lets any runtime and the sanitizer test mmul.cl's layouts and edges.
#define MULTIPLIES_IN_FLIGHT 0
#define TILE_ALIGNMENT 32
#define AWAIT_COPIES(batches)
#define AWAIT_MULTIPLIES(sums, count)

INLINE void start_copy(local uchar *to, global const T *from, const int count)
{
    NO_UNROLL for (int i = 0; i < RUN; i++)
        ((local ushort *)to)[i] = i < count ? ((global const ushort *)from)[i] : 0;
}

INLINE void end_copy_batch(void) {}

// RUN elements of a tile's line, from k on.
INLINE Sums read_line(local const uchar *tile, const bool along_k, const int line, const int k)
{
    if (along_k)
        return LOAD(RUN, (local const T *)(tile + tile_offset(true, line, k)));
    ushort elements[RUN];
    UNROLL for (int i = 0; i < RUN; i++)
        elements[i] = *(local const ushort *)(tile + tile_offset(false, line, k + i));
    const ushort8 bits = vload8(0, elements);
    return LOAD(RUN, (const T *)&bits);
}

INLINE void start_multiply(Fragments sums, local const uchar *a, local const uchar *b, const int2 corner)
{
    NO_UNROLL for (int j = 0; j < FRAGMENTS_ACROSS; j++)
        NO_UNROLL for (int column = 0; column < 2; column++)
            NO_UNROLL for (int k = 0; k < BLOCK_K; k += RUN) {
                const Sums rhs = read_line(b, B_ALONG_K, corner.y + sum_place(0, j, column).y, k);
                UNROLL for (int i = 0; i < FRAGMENTS_DOWN; i++)
                    UNROLL for (int lower = 0; lower < 2; lower++) {
                        const int index = 2 * lower + column;
                        const Sums products = read_line(a, A_ALONG_K, corner.x + sum_place(i, j, index).x, k) * rhs;
                        const float4 pairs = products.lo + products.hi;
                        sums[i][j][index] += pairs.x + pairs.y + pairs.z + pairs.w;
                    }
            }
}
