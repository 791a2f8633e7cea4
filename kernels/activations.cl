// The fused activations, over Sums. Each lets a NaN through, which fmax and clamp would not, and none takes the
// exponential of a large positive number.
#pragma once

#define AT_LEAST(x, bound) ((x) < (bound) ? (Sums)(bound) : (x))
#define AT_MOST(x, bound) ((x) > (bound) ? (Sums)(bound) : (x))

#define ACTIVATE_identity(x, a, b) (x)
#define ACTIVATE_relu(x, a, b) AT_LEAST(x, (ACC)0)
#define ACTIVATE_bounded_relu(x, a, b) AT_MOST(AT_LEAST(x, (ACC)0), a)
#define ACTIVATE_lu_bounded_relu(x, a, b) AT_MOST(AT_LEAST(x, b), a)
#define ACTIVATE_leaky_relu(x, a, b) ((x) > (ACC)0 ? (x) : (a) * (x))
#define ACTIVATE_linear(x, a, b) ((a) * (x) + (b))
#define ACTIVATE_abs(x, a, b) fabs(x)
#define ACTIVATE_square(x, a, b) ((x) * (x))
#define ACTIVATE_sqrt(x, a, b) sqrt(x)
#define ACTIVATE_logistic(x, a, b) (exp(AT_MOST(x, (ACC)0)) / ((ACC)1 + exp(-fabs(x))))
#define ACTIVATE_tanh(x, a, b) ((a) * tanh((b) * (x)))
#define ACTIVATE_soft_relu(x, a, b) (AT_LEAST(x, (ACC)0) + log1p(exp(-fabs(x))))
#define ACTIVATE_elu(x, a, b) ((x) < (ACC)0 ? (a) * expm1(x) : (x))
#define ACTIVATE_hard_swish(x, a, b) ((x) * (AT_MOST(AT_LEAST((x) + (ACC)3, (ACC)0), (ACC)6) / (ACC)6))
#define ACTIVATE_gelu(x, a, b) ((x) * (ACC)0.5f * ((ACC)1 + erf((x) * (ACC)SQRT_HALF)))

#ifdef TYPE_F64
#define SQRT_HALF M_SQRT1_2
#else
#define SQRT_HALF M_SQRT1_2_F
#endif
