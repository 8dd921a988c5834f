// The maths functions on the float type T, from the dialect's names alone. T has BITS bits.

#if BITS == 32
#define K(literal) literal##f
#else
#define K(literal) literal
#endif
#define LN2 K(0.69314718055994531)
// This has so few bits that its product with any exponent is exact. The second is the rest of log(2).
#define SHORT_LN2 K(0.693145751953125)
#define SHORT_LN2_REST K(1.4286068203094173e-6)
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

// x * 2^n. The dialect can't reach a float's bits.
KB_FUNCTION T F(scaled)(T x, int n)
{
    const T up = K(1073741824.0), down = K(9.31322574615478515625e-10);  // 2^30 and 2^-30
    for (; n > 30; n -= 30) x *= up;
    for (; n < -30; n += 30) x *= down;
    return x * (n < 0 ? (T)(1 << (30 + n)) * down : (T)(1 << n));
}

KB_FUNCTION int F(nearest_int)(T x) { return (int)(x + copysign(K(0.5), x)); }

// A power magnifies the error of its logarithm hundreds of times, so that is carried as the sum of two floats.
// It also makes a result exact where it can be, as for pow(10, 3) and log10(1000).
typedef struct { T high, low; } F(Pair);

// The rounded sum, and what the rounding lost.
KB_FUNCTION F(Pair) F(two_sum)(T larger, T smaller)
{
    const T total = larger + smaller;
    const F(Pair) pair = {total, larger - total + smaller};
    return pair;
}

// With x = 2^n m, log(m) = 2s + 2s³/3 + 2s⁵/5 + ..., where the first two terms need more than one float each.
// Rounded products are added only by `fma`, so a compiler that fuses others changes nothing that matters.
KB_FUNCTION F(Pair) F(long_log)(T x)
{
    const F(Pair) rough = {log(x), K(0.0)};
    if (!(fabs(rough.high) < (T)INFINITY)) return rough;
    const int n = F(nearest_int)(rough.high * K(1.4426950408889634));
    const T m = F(scaled)(x, -n), total = m + 1, reciprocal = 1 / total, s = (m - 1) * reciprocal;
    const T s_lost = fma(-s, m - (total - 1), fma(-s, total, m - 1)) * reciprocal;
    const T at = s * s, cube = at * s, cube_lost = fma(fma(s, s, -at), s, fma(at, s, -cube));
    const T factor = K(0.66666666666666667), factor_lost = fma(factor, K(-3.0), K(2.0)) / 3;
    const T high = fma(cube, factor, s + s);
    T sum = 0;
#if BITS == 64
    TERM(0.08695652173913043) TERM(0.09523809523809523) TERM(0.10526315789473684) TERM(0.11764705882352941)
    TERM(0.13333333333333333) TERM(0.15384615384615385)
#endif
    TERM(0.18181818181818182) TERM(0.2222222222222222) TERM(0.2857142857142857) TERM(0.4)
    const T low = fma(cube, factor, s + s - high) + cube_lost * factor + cube * factor_lost
        + 2 * s_lost * (1 + at + at * at) + cube * at * sum;
    const F(Pair) whole = F(two_sum)((T)n * SHORT_LN2, high);
    return F(two_sum)(whole.high, fma((T)n, SHORT_LN2_REST, whole.low + low));
}

// The factor is the sum of its two parts.
KB_FUNCTION T F(log_times)(T x, T factor, T rest)
{
    const F(Pair) natural = F(long_log)(x);
    if (isinf(natural.high)) return natural.high;
    return fma(natural.high, factor, fma(natural.low, factor, natural.high * rest));
}

#if BITS == 32
KB_FUNCTION T F(log2)(T a) { return F(log_times)(a, 1.44269502f, 1.92596303e-8f); }
KB_FUNCTION T F(log10)(T a) { return F(log_times)(a, 0.434294492f, -1.01030500e-8f); }
#else
KB_FUNCTION T F(log2)(T a) { return F(log_times)(a, 1.4426950408889634, 2.0355273740931033e-17); }
KB_FUNCTION T F(log10)(T a) { return F(log_times)(a, 0.4342944819032518, 1.098319650216765e-17); }
#endif

KB_FUNCTION T F(long_exp)(T high, T low)
{
    if (!(fabs(high) < (BITS == 32 ? 105 : 746))) return high < 0 ? K(0.0) : high + (T)INFINITY;
    const int n = F(nearest_int)(high * K(1.4426950408889634));
    const F(Pair) r = F(two_sum)(fma((T)-n, SHORT_LN2, high), fma((T)-n, SHORT_LN2_REST, low));
    const F(Pair) start = F(two_sum)(K(1.0), r.high);
    const T at = r.high;
    T sum = 0;  // (exp(at) - 1 - at) / at²
#if BITS == 64
    TERM(1.6059043836821613e-10) TERM(2.08767569878681e-09) TERM(2.505210838544172e-08)
    TERM(2.755731922398589e-07) TERM(2.7557319223985893e-06)
#endif
    TERM(2.48015873015873e-05) TERM(0.0001984126984126984) TERM(0.001388888888888889)
    TERM(0.008333333333333333) TERM(0.041666666666666664) TERM(0.16666666666666666) TERM(0.5)
    return F(scaled)(start.high + fma(at * at, sum, fma(r.low, start.high, start.low)), n);
}

// From `all_whole` on, every float is a whole number. Below it, adding it rounds to one.
KB_FUNCTION int F(is_whole)(T x)
{
    const T all_whole = BITS == 32 ? K(8388608.0) : K(4503599627370496.0), shifted = fabs(x) + all_whole;
    return fabs(x) >= all_whole || shifted - all_whole == fabs(x);
}

KB_FUNCTION T F(pow)(T a, T b)
{
    if (b == 2) return a * a;
    if (b == 3) return a * a * a;
    if (b == -1) return 1 / a;
    if (b == K(0.5)) return isinf(a) ? fabs(a) : fabs(sqrt(a));
    const int whole = F(is_whole)(b);
    if (a < 0 && !isinf(a) && !whole) return (T)NAN;
    T size = 1;
    if (b != 0 && fabs(a) != 1) {
        const F(Pair) natural = F(long_log)(fabs(a));
        const T product = b * natural.high;
        size = F(long_exp)(product, fma(b, natural.low, fma(b, natural.high, -product)));
    }
    return whole && !F(is_whole)(b * K(0.5)) ? copysign(size, a) : size;
}

#undef TERM
#undef LARGE
#undef SHORT_LN2_REST
#undef SHORT_LN2
#undef LN2
#undef K
