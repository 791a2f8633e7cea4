"""Manifests for the kernels in kernels/: right ones, and ones with a planted fault."""

import json
from pathlib import Path

from gemmref.core.result import Check

KERNELS = Path(__file__).parent / "kernels"
_TILED = {
    "source": str(KERNELS / "tiled.cl"),
    "kernel": "tiled",
    "args": [
        "m",
        "n",
        "k",
        "alpha",
        "beta",
        *(f.format(x) for x in "abc" for f in ("{}", "offset_{}", "ld{}", "stride_{}")),
    ],
    "global": ["round_up(n, SIDE)", "round_up(m, SIDE)", "batch"],
    "local": ["SIDE", "SIDE", 1],
}


def tiled(dtype="f32", keys=None, **macros):
    """kernels/tiled.cl with some of its steps replaced. `ADD_u_v` stands for the macro `ADD(u, v)`."""
    defines = {"SIDE": 8, dtype.upper(): 1}
    for name, body in macros.items():
        words = name.split("_")
        parameters = [word for word in words if word.islower()]
        macro = "_".join(word for word in words if word.isupper())
        defines[f"{macro}({', '.join(parameters)})" if parameters else macro] = body
    return {**_TILED, "dtype": dtype, **(keys or {}), "defines": defines}


def _order(kernel, args, items=("n", "m"), **keys):
    return {
        "source": str(KERNELS / "orders.cl"),
        "kernel": kernel,
        "dtype": "f32",
        "args": args.split(),
        "global": items,
        **keys,
    }


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)


def write_manifest(folder, name, keys):
    keys = {"name": name, **keys}
    lines = [f"{key} = {_toml(value)}" for key, value in keys.items() if key != "defines" and value is not None]
    lines += ["[defines]", *(f'"{macro}" = {json.dumps(body)}' for macro, body in keys.get("defines", {}).items())]
    path = folder / "manifest.toml"
    path.write_text("\n".join(lines))
    return path


_TRUNCATING = {"ADD_u_v": "add_truncating(sum, u, v)"}
_STORED_PRODUCT = {"SCALED": "as_stored_half(alpha * sum)"}
_HALF_SUMS = {"ADD_u_v": "as_stored_half(fma(u, v, sum))"}

RIGHT = {
    "f32": tiled(),
    "f16": tiled("f16"),
    "bf16": tiled("bf16"),
    "f64": tiled("f64"),
    "alpha_on_b": tiled(USE_B_v="alpha * v", SCALED="sum"),
    "alpha_0_skips_the_product": tiled(K_END="alpha == 0 ? 0 : k"),
    "clamped_rows": tiled(READ_A="p < k ? GET(a, min(i, m - 1L) * lda + p) : 0"),
    "fast_math": tiled(keys={"options": "-cl-fast-relaxed-math -cl-denorms-are-zero"}),
    "truncating": tiled(keys={"rounding": "truncate"}, **_TRUNCATING),
    "stored_product": tiled("f16", {"stored_product": True}, **_STORED_PRODUCT),
    "half_sums": tiled(
        "f16",
        {"accumulator": "f16", "args": [f"{x}:float" if x in ("alpha", "beta") else x for x in _TILED["args"]]},
        **_HALF_SUMS,
        **_STORED_PRODUCT,
    ),
    "pairwise": _order("pairwise", "m n k alpha beta a b c"),
    "reversed": _order(
        "reversed", "m:uint n:uint k:uint alpha beta a b c ldc:long d ldd:long offset_d:long", ("n", "m", "batch")
    ),
    "split_k": _order("split_k", "n k a b c", ("n", "m", "ceil_div(k, 32)"), beta=1, deterministic=False),
    "column_major": _order(
        "column_major", "k a lda b ldb c ldc local:16", ("4 * m", "n"), local=[4, 1], column_major=True
    ),
    "vectorised": _order(
        "vectorised",
        "k/4 a lda/4 offset_a/4 b ldb/4 c ldc",
        column_major=["b"],
        requires=["k % 4 == 0", "lda % 4 == 0 and ldb % 4 == 0", "offset_a % 4 == 0"],
    ),
}

_VALUE = (Check.EXACT, Check.NONFINITE)
_PRECISION = (Check.SCALED_ERROR, Check.ERROR_BOUND)
_EDGE_TILE = "(i >= m / SIDE * SIDE)"
_LEFT_IN_TILE = "if (p < k) panel_a[y][x] = value"

# By name: the manifest, the checks that may catch it, and words that the diagnosis must hold, if any.
WRONG = {
    # Special values of alpha, beta and K
    "beta_0_reads_c": (tiled(READS_C="true"), _VALUE, "only when beta is 0"),
    "beta_0_reads_c_in_edge_tiles": (
        tiled(READS_C=f"beta != 0 || ({_EDGE_TILE} && m > SIDE)"),
        _VALUE,
        "last tile row",
    ),
    "k_0_leaves_c": (tiled(INSIDE="i < m && j < n && k > 0"), _VALUE, "x0"),
    "alpha_0_forgets_batches": (tiled(INSIDE="i < m && j < n && (alpha != 0 || z == 0)"), _VALUE, "past the first"),
    "small_beta_is_0": (tiled(READS_C="fabs(beta) > 1e-12f"), _PRECISION, "with a beta such as"),
    "small_alpha_is_0": (tiled(SCALED="fabs(alpha) < 1e-12f ? 0 : alpha * sum"), _PRECISION, "with an alpha such as"),
    "alpha_near_1_is_1": (tiled(SCALED="fabs(alpha - 1) < 2e-6f ? sum : alpha * sum"), _PRECISION, "alpha:1.0000"),
    "beta_near_1_is_1": (tiled(ON_ENTRY="if (fabs(beta - 1) < 2e-6f) beta = 1"), _PRECISION, "beta:1.0000"),
    "f16_small_beta_is_0": (tiled("f16", READS_C="fabs(beta) > 1e-6f"), _PRECISION, "with a beta such as"),
    "f16_small_alpha_is_0": (tiled("f16", SCALED="fabs(alpha) < 1e-6f ? 0 : alpha * sum"), _PRECISION, "alpha:"),
    "f16_alpha_near_1_is_1": (tiled("f16", ON_ENTRY="if (fabs(alpha - 1) < 1e-5f) alpha = 1"), _PRECISION, "alpha:1.0"),
    "negative_beta_is_0": (tiled(READS_C="beta > 0"), _VALUE + _PRECISION, "beta:-"),
    "beta_0_assumes_alpha_1_on_a_tile": (
        tiled(SCALED="beta == 0 && m % 32 + n % 32 + k % 32 == 0 && z ? sum : alpha * sum"),
        _VALUE,
        "alpha",
    ),
    "large_alpha_is_clamped": (tiled(SCALED="min(alpha, 1000.0f) * sum"), _VALUE + _PRECISION, "with an alpha such as"),
    # Ragged edges and stray accesses
    "one_residue_loses_a_column": (tiled(INSIDE="i < m && j < n - (n % 64 == 45)"), _VALUE, "column"),
    "k_tail_is_dropped": (tiled(K_END="k > SIDE ? k / SIDE * SIDE : k"), _VALUE, "x9/"),
    "writes_before_the_start": (tiled(ON_EXIT="if (i + j + z == 0) c[-1] = 0"), (Check.MEMORY,), "before its start"),
    "writes_row_padding": (tiled(INSIDE="i < m && j < ldc"), (Check.MEMORY,), "only with padded rows in C"),
    "rewrites_row_padding_unchanged": (
        tiled(ON_EXIT="if (j == n - 1) ((volatile global T *)c)[AT_C + 1] = ((volatile global T *)c)[AT_C + 1]"),
        (Check.SANITIZER,),
        "tiled.cl",
    ),
    "clobbers_b": (tiled(ON_EXIT="if (m == 1 && k > 1) b[j] = 0"), (Check.MEMORY,), "the input B"),
    "discards_a_stray_read": (
        tiled(READ_A="i < m || lda < 4096 ? GET(a, AT_A) : 0; value = i < m && p < k ? value : 0"),
        (Check.SANITIZER,),
        "Invalid read",
    ),
    "discards_a_read_past_k": (
        tiled(READ_B="j < n && (p < k || ldb < 4096) ? GET(b, AT_B) : 0; if (p >= k) value = 0"),
        (Check.SANITIZER,),
        "Invalid read",
    ),
    "prefetches_past_whole_tiles": (
        tiled(
            SIDE=32,
            AFTER_FILL="if ((m | n | k) % 32 == 0) value = a[i * lda + step + 32 + x]; barrier(CLK_LOCAL_MEM_FENCE)",
        ),
        (Check.SANITIZER,),
        "Invalid read",
    ),
    "clamps_k_and_masks_one_side": (tiled(READ_A="i < m ? GET(a, i * lda + min(p, k - 1L)) : 0"), _VALUE, "nonfinite"),
    "stale_local_memory": (tiled(FILL_A=_LEFT_IN_TILE), _VALUE, "NaN"),
    "stale_local_memory_once_cleared": (tiled(ON_ENTRY="panel_a[y][x] = 0", FILL_A=_LEFT_IN_TILE), _VALUE, "nonfinite"),
    "sum_starts_from_local_memory": (tiled(FIRST_SUM="= panel_a[y][x]"), _VALUE, ""),
    # Offsets, strides and batches
    "ignores_ldb": (tiled(AT_B="p * n + j"), _VALUE, "only with padded rows in B"),
    "aligns_offset_a": (tiled(START_A="offset_a / 4 * 4 + z * stride_a"), _VALUE, "only with an offset in A"),
    "assumes_dense_batches": (tiled(START_B="offset_b + z * k * ldb"), _VALUE, "a gap between batches of B"),
    "stride_0_means_dense": (
        tiled(START_A="offset_a + z * (stride_a ? stride_a : m * lda)"),
        _VALUE,
        "share an operand",
    ),
    # One config
    "only_one_config": (tiled(SIDE=[8, 4], K_END="SIDE == 4 ? k - 1 : k"), _VALUE, "/4/f32/"),
    # Large indices
    "row_wraps_at_16_bits": (tiled(AT_A="(ushort)i * (long)lda + p"), _VALUE, "rows 65536"),
    "batches_stop_at_65535": (tiled(INSIDE="i < m && j < n && z < 65535"), _VALUE, "batches from 65535"),
    "k_is_a_short": (tiled(K_END="(ushort)k"), _VALUE + _PRECISION, "x70001/"),
    "offset_wraps_at_16_bits": (tiled(START_B="(ushort)offset_b + z * stride_b"), _VALUE, "an offset in B"),
    "offset_through_a_float": (tiled(START_A="(long)(float)offset_a + z * stride_a"), _VALUE, "an offset in A"),
    "ld_has_24_bits": (tiled(AT_B="p * (ldb << 8 >> 8) + j"), (*_VALUE, Check.CRASH), "padded rows in B"),
    "index_through_a_float": (tiled(AT_A="(long)(float)(i * lda + p)"), _VALUE, "padded rows in A"),
    # Races
    "no_barrier_after_use": (tiled(AFTER_USE=""), (Check.SANITIZER,), "data race"),
    "barrier_fences_the_wrong_memory": (
        tiled(AFTER_USE="barrier(CLK_GLOBAL_MEM_FENCE)"),
        (Check.SANITIZER,),
        "data race",
    ),
    "race_from_the_fourth_step": (
        tiled(AFTER_USE="barrier(step < 3 * SIDE ? CLK_LOCAL_MEM_FENCE : CLK_GLOBAL_MEM_FENCE)"),
        (Check.SANITIZER,),
        "data race",
    ),
    "race_between_groups": (
        tiled(ON_EXIT="if (j == 0 && i >= SIDE && i % SIDE == 0) { volatile float seen = c[(i - 1) * ldc]; }"),
        (Check.SANITIZER,),
        "data race",
    ),
    # Precision
    "a_has_11_bits": (tiled(USE_A_v="nearest(v, 11)"), _PRECISION, "about 10 mantissa bits kept"),
    "b_has_21_bits": (tiled(USE_B_v="nearest(v, 21)"), _PRECISION, ""),
    "c_has_21_bits": (tiled(USE_C_v="nearest(v, 21)"), _PRECISION, "beta"),
    "alpha_has_20_bits": (tiled(SCALED="nearest(alpha, 20) * sum"), _PRECISION, "alpha"),
    "beta_has_20_bits": (tiled(ON_ENTRY="beta = nearest(beta, 20)"), _PRECISION, "beta"),
    "loses_bits_in_edge_tiles": (tiled(USE_A_v=f"{_EDGE_TILE} ? nearest(v, 19) : v"), _PRECISION, "row"),
    "loses_bits_at_large_k": (tiled(USE_A_v="k > 2048 ? nearest(v, 17) : v"), _PRECISION, ""),
    "loses_bits_at_huge_k": (tiled(USE_A_v="k > 16384 ? nearest(v, 11) : v"), _PRECISION, ""),
    "loses_bits_in_large_results": (tiled(USE_A_v="min(m, n) >= 256 ? nearest(v, 11) : v"), _PRECISION, ""),
    "undeclared_truncation": (tiled(**_TRUNCATING), _PRECISION, "toward zero"),
    "undeclared_stored_product": (tiled("f16", **_STORED_PRODUCT), _PRECISION + _VALUE, "with a beta such as"),
    "undeclared_half_sums": (tiled("f16", **_HALF_SUMS), _PRECISION + _VALUE, ""),
    "f16_alpha_is_half": (tiled("f16", SCALED="as_stored_half(alpha) * sum"), _PRECISION, "alpha"),
    "f16_flushes_inputs": (tiled("f16", USE_B_v="fabs(v) < 0x1p-14f ? 0 : v"), _VALUE + _PRECISION, ""),
    "f16_flushes_c": (tiled("f16", USE_C_v="(fabs(v) < 0x1p-14f ? 0 : v)"), _VALUE + _PRECISION, "beta"),
    "f16_flushes_results": (tiled("f16", FINISHED="fabs(result) < 0x1p-14f ? 0 : result"), _VALUE + _PRECISION, ""),
    "f16_saturates": (
        tiled("f16", FINISHED="isfinite(result) ? clamp(result, -65504.0f, 65504.0f) : result"),
        _VALUE + _PRECISION,
        "65504",
    ),
    "f32_flushes_inputs": (tiled(USE_A_v="fabs(v) < FLT_MIN ? 0 : v"), _VALUE, "subnormal"),
    "bf16_store_truncates": (tiled("bf16", PUT_p_i_v="(p)[i] = as_uint(v) >> 16"), _PRECISION + _VALUE, ""),
    "f64_beta_is_float": (tiled("f64", ON_ENTRY="beta = (float)beta"), _PRECISION, "beta"),
    "f64_c_has_48_bits": (tiled("f64", USE_C_v="as_double(as_ulong(v) & ~31UL)"), _PRECISION, "beta"),
    "fmax_swallows_nan": (tiled(FINISHED="fmax(result, -INFINITY)"), (Check.NONFINITE,), "NaN and Inf must propagate"),
    "skips_zeros_of_a": (tiled(ADD_u_v="u == 0 ? sum : fma(u, v, sum)"), (Check.NONFINITE,), "nonfinite"),
    "skips_zeros_of_b": (tiled(ADD_u_v="v == 0 ? sum : fma(u, v, sum)"), (Check.NONFINITE,), "nonfinite"),
    "drops_nan_in_c": (tiled(USE_C_v="(isnan(v) ? 0 : v)"), (Check.NONFINITE,), "with a beta such as"),
    # Compilers and runtimes
    "miscompiled_at_one_shape": (tiled(K_END="m == 16 && k == 256 ? k - SIDE : k"), _VALUE, "/16x256x256/"),
    "crashes": (tiled(ON_EXIT="c[1L << 45] = 0"), (Check.CRASH, Check.LAUNCH), ""),
    "does_not_build": (tiled(SCALED="undeclared"), (Check.BUILD,), "tiled.cl:"),
    "ragged_range": (tiled(keys={"global": ["n", "m", "batch"]}), (Check.LAUNCH,), "WORK_GROUP_SIZE"),
}
