// Powers of the float type T, which has BITS bits. With IS_VECTOR, T is an OpenCL vector of them.
// Vectors don't use OpenCL's pow, because in PoCL 3 that of doubles is wrong for some bases from 1e300 on.

#if BITS == 32
#define K(literal) ((T)literal##f)
#define ALL_WHOLE K(8388608.0)  // from here on, every float is a whole number
#else
#define K(literal) ((T)literal)
#define ALL_WHOLE K(4503599627370496.0)
#endif
// This has so few bits that its product with any exponent is exact. The second is the rest of log(2).
#define SHORT_LN2 K(0.693145751953125)
#define SHORT_LN2_REST K(1.4286068203094173e-6)
// One step of Horner's rule. The terms below come from the highest power down.
#define TERM(coefficient) sum = fma(sum, at, K(coefficient));

// F(scaled) is x * 2^n, for a whole number n.
#ifdef IS_VECTOR
#define ANY(mask) any(mask)
KB_FUNCTION T F(scaled)(T x, T n)
{
    const B whole = JOIN(convert_, B)(n), first = whole >> 1;  // two steps reach the subnormals
    const int bias = BITS == 32 ? 127 : 1023, shift = BITS == 32 ? 23 : 52;
    return x * JOIN(as_, T)((first + bias) << shift) * JOIN(as_, T)((whole - first + bias) << shift);
}
#else
#define ANY(mask) (mask)
KB_FUNCTION T F(scaled)(T x, T n)  // the dialect can't reach a float's bits
{
    const T up = K(1073741824.0), down = K(9.31322574615478515625e-10);  // 2^30 and 2^-30
    int left = (int)n;
    for (; left > 30; left -= 30) x *= up;
    for (; left < -30; left += 30) x *= down;
    return x * (left < 0 ? (T)(1 << (30 + left)) * down : (T)(1 << left));
}
#endif

KB_FUNCTION T F(to_whole)(T x)
{
    return fabs(x) < ALL_WHOLE ? copysign(fabs(x) + ALL_WHOLE - ALL_WHOLE, x) : x;
}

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
    const T rough = log(x), one = K(1.0);
    const T n = F(to_whole)(fabs(rough) < (T)INFINITY ? rough * K(1.4426950408889634) : K(0.0));
    const T m = F(scaled)(x, -n), total = m + one, reciprocal = one / total, s = (m - one) * reciprocal;
    const T s_lost = fma(-s, m - (total - one), fma(-s, total, m - one)) * reciprocal;
    const T at = s * s, cube = at * s, cube_lost = fma(fma(s, s, -at), s, fma(at, s, -cube));
    const T factor = K(0.66666666666666667), factor_lost = fma(factor, K(-3.0), K(2.0)) / K(3.0);
    const T high = fma(cube, factor, s + s);
    T sum = K(0.0);
#if BITS == 64
    TERM(0.08695652173913043) TERM(0.09523809523809523) TERM(0.10526315789473684) TERM(0.11764705882352941)
    TERM(0.13333333333333333) TERM(0.15384615384615385)
#endif
    TERM(0.18181818181818182) TERM(0.2222222222222222) TERM(0.2857142857142857) TERM(0.4)
    const T low = fma(cube, factor, s + s - high) + cube_lost * factor + cube * factor_lost
        + (s_lost + s_lost) * (one + at + at * at) + cube * at * sum;
    const F(Pair) whole = F(two_sum)(n * SHORT_LN2, high);
    F(Pair) result = F(two_sum)(whole.high, fma(n, SHORT_LN2_REST, whole.low + low));
    result.high = fabs(rough) < (T)INFINITY ? result.high : rough;
    return result;
}

KB_FUNCTION T F(long_exp)(T high, T low)
{
    const T limit = BITS == 32 ? K(105.0) : K(746.0);  // beyond, it is 0 or infinite
    const T n = F(to_whole)(fabs(high) < limit ? high * K(1.4426950408889634) : K(0.0));
    const F(Pair) r = F(two_sum)(fma(-n, SHORT_LN2, high), fma(-n, SHORT_LN2_REST, low));
    const F(Pair) start = F(two_sum)(K(1.0), r.high);
    const T at = r.high;
    T sum = K(0.0);  // (exp(at) - 1 - at) / at²
#if BITS == 64
    TERM(1.6059043836821613e-10) TERM(2.08767569878681e-09) TERM(2.505210838544172e-08)
    TERM(2.755731922398589e-07) TERM(2.7557319223985893e-06)
#endif
    TERM(2.48015873015873e-05) TERM(0.0001984126984126984) TERM(0.001388888888888889)
    TERM(0.008333333333333333) TERM(0.041666666666666664) TERM(0.16666666666666666) TERM(0.5)
    const T result = F(scaled)(start.high + fma(at * at, sum, fma(r.low, start.high, start.low)), n);
    return fabs(high) < limit ? result : (high < K(0.0) ? K(0.0) : high + (T)INFINITY);
}

KB_FUNCTION T F(general_pow)(T a, T b)
{
    const F(Pair) natural = F(long_log)(fabs(a));
    const T product = b * natural.high, halved = b * K(0.5);
    const T grown = F(long_exp)(product, fma(b, natural.low, fma(b, natural.high, -product)));
    const T size = b == K(0.0) || fabs(a) == K(1.0) ? K(1.0) : grown;
    const T of_whole = F(to_whole)(halved) == halved ? size : copysign(size, a);
    return F(to_whole)(b) == b ? of_whole : (a < K(0.0) && a > -(T)INFINITY ? (T)NAN : size);
}

// The commonest exponents have short cuts. Each lane's result depends only on its own operands.
#define IS_GENERAL(b) (b != K(2.0) && b != K(3.0) && b != K(-1.0) && b != K(0.5))
KB_FUNCTION T F(pow)(T a, T b)
{
    T result = a * a * (b == K(3.0) ? a : K(1.0));
    if (ANY(b == K(-1.0))) result = b == K(-1.0) ? K(1.0) / a : result;
    if (ANY(b == K(0.5))) result = b == K(0.5) ? fabs(a == -(T)INFINITY ? a : sqrt(a)) : result;
    if (ANY(IS_GENERAL(b))) result = IS_GENERAL(b) ? F(general_pow)(a, b) : result;
    return result;
}

#undef IS_GENERAL
#undef ANY
#undef TERM
#undef SHORT_LN2_REST
#undef SHORT_LN2
#undef ALL_WHOLE
#undef K
