// T is the stored type and SUM that of the sums. GET and PUT convert between them.
#pragma once

#if defined(F64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double T;
#define SUM double
#elif defined(F16)
typedef half T;
#define SUM float
#define GET(p, i) vload_half(i, p)
#ifndef PUT
#define PUT(p, i, v) vstore_half_rte(v, i, p)
#endif
#elif defined(BF16)
typedef ushort T;
#define SUM float
#define GET(p, i) as_float((uint)(p)[i] << 16)
#ifndef PUT
#define PUT(p, i, v) ((p)[i] = isnan(v) ? 0x7fc0 : as_uint(nearest(v, 8)) >> 16)
#endif
#else
typedef float T;
#define SUM float
#endif

#ifndef GET
#define GET(p, i) (p)[i]
#endif
#ifndef PUT
#define PUT(p, i, v) ((p)[i] = (v))
#endif

// v with so many significant bits, rounded to even.
float nearest(float v, int bits)
{
    const uint step = 1u << (24 - bits), raw = as_uint(v);
    return isfinite(v) ? as_float((raw + step / 2 - 1 + raw / step % 2) & -step) : v;
}

// v with so many significant bits, rounded toward zero.
float chopped(float v, int bits)
{
    return isfinite(v) ? as_float(as_uint(v) & -(1u << (24 - bits))) : v;
}

// sum + x * y, rounded toward zero.
float add_truncating(float sum, float x, float y)
{
    const float product = x * y, rounded = fma(x, y, sum);
    const float lost = ((fabs(sum) > fabs(product) ? (sum - rounded) + product : (product - rounded) + sum)) + fma(x, y, -product);
    return isfinite(rounded) && lost != 0 && signbit(lost) != signbit(rounded) ? nextafter(rounded, 0.0f) : rounded;
}

float as_stored_half(float v)
{
    ushort bits;
    vstore_half_rte(v, 0, (private half *)&bits);
    return vload_half(0, (private half *)&bits);
}
