// The maths functions on the float type T, from the dialect's names alone. T has BITS bits.

#if BITS == 32
#define K(literal) literal##f
#else
#define K(literal) literal
#endif
#define LN2 K(0.69314718055994531)
// In either precision, 1 + x * x rounds to x * x above this.
#define LARGE K(268435456.0)

KB_FUNCTION T F(tan)(T a) { return tan(a); }
KB_FUNCTION T F(sinh)(T a) { return sinh(a); }
KB_FUNCTION T F(cosh)(T a) { return cosh(a); }
KB_FUNCTION T F(expm1)(T a) { return expm1(a); }
KB_FUNCTION T F(log1p)(T a) { return log1p(a); }
KB_FUNCTION T F(atan2)(T a, T b) { return atan2(a, b); }
KB_FUNCTION T F(hypot)(T a, T b) { return isinf(a) || isinf(b) ? (T)INFINITY : hypot(a, b); }
KB_FUNCTION T F(atan)(T a) { return atan2(a, K(1.0)); }
KB_FUNCTION T F(asin)(T a) { return atan2(a, sqrt((1 - a) * (1 + a))); }
KB_FUNCTION T F(acos)(T a) { return atan2(sqrt((1 - a) * (1 + a)), a); }
KB_FUNCTION T F(atanh)(T a) { return copysign(log1p(2 * fabs(a) / (1 - fabs(a))) / 2, a); }

KB_FUNCTION T F(asinh)(T a)
{
    const T size = fabs(a), excess = size > LARGE ? size - 1 : size + a * a / (1 + sqrt(1 + a * a));
    return copysign(log1p(excess) + (size > LARGE ? LN2 : K(0.0)), a);
}

KB_FUNCTION T F(acosh)(T a)
{
    if (a < 1) return (T)NAN;
    const T excess = a > LARGE ? a - 1 : a - 1 + sqrt((a - 1) * (a + 1));
    return log1p(excess) + (a > LARGE ? LN2 : K(0.0));
}

KB_FUNCTION T F(logaddexp)(T a, T b)
{
    const T gap = a == b ? K(0.0) : fabs(a - b);  // infinities may be equal
    return (a > b ? a : b) + log1p(exp(-gap));
}

// One step of Horner's rule. The terms below come from the highest power down.
#define TERM(coefficient) sum = fma(sum, at, K(coefficient));

// The tables are least-squares fits at Chebyshev nodes, each good to a fifth of an epsilon of the result.
KB_FUNCTION T F(erf)(T a)
{
    const T size = fabs(a);
    if (size > (BITS == 32 ? 4 : 6)) return copysign(K(1.0), a);
    const T at = size > 1 ? size - 1 : a * a;
    T sum = 0;
    if (size > 1) {  // log(1 - erf(size))
#if BITS == 32
        TERM(-0.0011247804) TERM(0.008961318) TERM(-0.040973265) TERM(-0.8432429) TERM(-2.638957)
        TERM(-1.8496057)
#else
        TERM(1.685510770479593e-11) TERM(-3.5189246393409784e-10) TERM(3.105391691187674e-09)
        TERM(-1.3355901358594089e-08) TERM(6.233484995431315e-09) TERM(3.0099914514229373e-07)
        TERM(-2.262220370492834e-06) TERM(9.800530127227333e-06) TERM(-2.729224055505941e-05)
        TERM(2.6344748386603523e-05) TERM(0.0002372987695688299) TERM(-0.0019778968444352017)
        TERM(0.010033824483833973) TERM(-0.041561097959751644) TERM(-0.8431072563625545)
        TERM(-2.6389675142347175) TERM(-1.8496055099332485)
#endif
        return copysign(1 - exp(sum), a);
    }
    // erf(a) / a - 1
#if BITS == 32
    TERM(7.8824974e-05) TERM(-0.0008018855) TERM(0.005189312) TERM(-0.026854329) TERM(0.11283597)
    TERM(-0.37612626) TERM(0.12837917)
#else
    TERM(-7.798543850549947e-10) TERM(1.3721520406351094e-08) TERM(-1.6208829856810202e-07)
    TERM(1.6447471190594618e-06) TERM(-1.4924740785377576e-05) TERM(0.00012055295112667001)
    TERM(-0.0008548325982543225) TERM(0.005223977607269946) TERM(-0.026866170643256995)
    TERM(0.1128379167094513) TERM(-0.37612638903183543) TERM(0.12837916709551256)
#endif
    return copysign(fma(size, sum, size), a);
}

// The factor is the sum of its two parts.
KB_FUNCTION T F(log_times)(T x, T factor, T rest)
{
    const F(Pair) natural = F(long_log)(x);
    if (!(fabs(natural.high) < (T)INFINITY)) return natural.high;
    return fma(natural.high, factor, fma(natural.low, factor, natural.high * rest));
}

#if BITS == 32
KB_FUNCTION T F(log2)(T a) { return F(log_times)(a, 1.44269502f, 1.92596303e-8f); }
KB_FUNCTION T F(log10)(T a) { return F(log_times)(a, 0.434294492f, -1.01030500e-8f); }
#else
KB_FUNCTION T F(log2)(T a) { return F(log_times)(a, 1.4426950408889634, 2.0355273740931033e-17); }
KB_FUNCTION T F(log10)(T a) { return F(log_times)(a, 0.4342944819032518, 1.098319650216765e-17); }
#endif

#undef TERM
#undef LARGE
#undef LN2
#undef K
