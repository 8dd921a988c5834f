// The dialect's maths functions for floats of BITS bits. Vulkan's own are too coarse in float, and absent in
// double. These are Taylor series on reduced arguments, each with enough terms for a tenth of an epsilon.
#if BITS == 32
#define T float
#define U uint
#define BY_WIDTH(narrow, wide) narrow
#else
#define T double
#define U uint64_t
#define BY_WIDTH(narrow, wide) wide
#endif
#define K(literal) BY_WIDTH(literal##f, literal##L)
#define FRACTION BY_WIDTH(23, 52)
#define BIAS BY_WIDTH(127, 1023)
#define TWO_TO(n) bit_cast<T>(U((n) + BIAS) << FRACTION)
#define INFINITE TWO_TO(BIAS + 1)
#define NOT_A_NUMBER bit_cast<T>(~U(0) >> 1)
#define HALF_PI K(1.5707963267948966)
#define SHORT_LN2 K(0.693145751953125)  // its product with any exponent is exact
#define LN2_REST K(1.4286068203094173e-6)
#define SERIES(narrow, wide, step) [ForceUnroll] for (int k = BY_WIDTH(narrow, wide); k > 0; k--) step

T fabs(T x) { return abs(x); }
T vk_fmax(T a, T b) { return select(a > b | b != b, a, b); }
T vk_fmin(T a, T b) { return select(a < b | b != b, a, b); }
bool vk_is_negative(T x) { return bit_cast<U>(x) >> (BITS - 1) != 0; }
T vk_copysign(T x, T sign) { return select(vk_is_negative(sign), -abs(x), abs(x)); }

// x * 2^n, in two steps so as to reach the subnormal numbers and infinity.
T vk_scaled(T x, int n) {
    n = clamp(n, 2 - 2 * BIAS, 2 * BIAS);
    return x * TWO_TO(n >> 1) * TWO_TO(n - (n >> 1));
}

int vk_exponent(T x) {
    const int boost = select(abs(x) < TWO_TO(1 - BIAS), 64, 0);
    return int(bit_cast<U>(abs(x) * TWO_TO(boost)) >> FRACTION) - BIAS - boost;
}

// exp(x) / 2^n - 1, for the n that makes it smallest.
T vk_reduced_exp(T x, out int n) {
    const T limit = BY_WIDTH(110, 760), bounded = select(abs(x) > limit, vk_copysign(limit, x), x);
    n = int(floor(bounded * K(1.4426950408889634) + K(0.5)));
    const T r = bounded - T(n) * SHORT_LN2 - T(n) * LN2_REST;
    T sum = 1;
    SERIES(5, 11, sum = 1 + sum * (r * (1 / T(k + 2))));
    return select(r == 0, r, r + r * r * K(0.5) * sum);
}

T vk_exp(T x) { int n; const T rest = vk_reduced_exp(x, n); return vk_scaled(1 + rest, n); }

T vk_expm1(T x) {
    int n;
    const T rest = vk_reduced_exp(select(x < -60, T(-60), x), n);
    return select(n == 0, rest, vk_scaled(rest + (1 - vk_scaled(T(1), -n)), n));
}

T vk_log(T x) {
    int n = vk_exponent(x);
    n += int(vk_scaled(x, -n) > K(1.4142135623730951));
    const T f = vk_scaled(x, -n) - 1, s = f / (2 + f);
    T sum = 0;
    SERIES(4, 10, sum = (sum + 2 / T(2 * k + 1)) * (s * s));
    const T value = T(n) * SHORT_LN2 + (f - (s * (f - sum) - T(n) * LN2_REST));
    return select(x > 0 & x < INFINITE, value, select(x == 0, -INFINITE, select(x < 0, NOT_A_NUMBER, x)));
}

T vk_log1p(T x) {
    const T sum = 1 + x, lost = select(sum > 0 & TWO_TO(64) > sum, (x - (sum - 1)) / sum, T(0));
    return select(sum == 1, x, vk_log(sum) + lost);
}

// exp(x) overflows before sinh(x) and cosh(x) do, so a large x is halved and the result squared.
T vk_sinh(T x) {
    const T e = vk_expm1(abs(x) * select(abs(x) > 80, K(0.5), T(1)));
    return vk_copysign(select(abs(x) > 80, e * K(0.5) * e, (e + e / (e + 1)) * K(0.5)), x);
}

T vk_cosh(T x) {
    const T e = vk_exp(abs(x) * select(abs(x) > 80, K(0.5), T(1)));
    return select(abs(x) > 80, e * K(0.5) * e, (e + 1 / e) * K(0.5));
}

T vk_tanh(T x) { const T e = vk_expm1(-2 * abs(x)); return vk_copysign(e / (2 + e), x); }

T vk_hypot(T a, T b) {
    const int n = vk_exponent(vk_fmax(abs(a), abs(b)));
    const T x = vk_scaled(a, -n), y = vk_scaled(b, -n);
    return select(isinf(a) | isinf(b), INFINITE, vk_scaled(sqrt(x * x + y * y), n));
}

T vk_atan2(T y, T x) {
    const T small = min(abs(x), abs(y)), large = max(abs(x), abs(y));
    const int n = vk_exponent(large);  // Vulkan's division may fail for a divisor that is huge or subnormal
    const T ratio = select(small == large, T(large > 0), vk_scaled(small, -n) / vk_scaled(large, -n));
    const bool steep = ratio > K(0.41421356237309503);
    const T t = select(steep, (ratio - 1) / (ratio + 1), ratio);
    T sum = 0;
    SERIES(9, 20, sum = (1 / T(2 * k + 1) - sum) * (t * t));
    T angle = t - t * sum + select(steep, HALF_PI / 2, T(0));
    angle = select(abs(y) > abs(x), HALF_PI - angle, angle);
    return select(x != x | y != y, x + y, vk_copysign(select(vk_is_negative(x), 2 * HALF_PI - angle, angle), y));
}

// The sine and the cosine. Payne and Hanek's method multiplies x by just those bits of 2 / pi that decide the
// quadrant and the place within it, so it is accurate for any x.
#define LIMBS BY_WIDTH(3, 6)
vector<T, 2> vk_sincos(T x) {
    static const uint two_over_pi[] = {  // after 64 zeros
        0, 0, 0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u, 0xF534DDC0u, 0xDB629599u, 0x3C439041u, 0xFE5163ABu,
#if BITS == 64
        0xDEBBC561u, 0xB7246E3Au, 0x424DD2E0u, 0x06492EEAu, 0x09D1921Cu, 0xFE1DEB1Cu, 0xB129A73Eu, 0xE88235F5u,
        0x2EBB4484u, 0xE99C7026u, 0xB45F7E41u, 0x3991D639u, 0x835339F4u, 0x9C845F8Bu, 0xBDF9283Bu, 0x1FF897FFu,
        0xDE05980Fu, 0xEF2F118Bu, 0x5A0A6D1Fu, 0x6D367ECFu, 0x27CB09B7u, 0x4F463F66u, 0x9E5FEA2Du, 0x7527BAC7u,
        0xEBE5F17Bu, 0x3D0739F7u, 0x8A5292EAu, 0x6BFB5FB1u, 0x1F8D5D08u, 0x56033046u,
#endif
    };
    const uint64_t bits = bit_cast<U>(abs(x)), digits = bits & (1ull << FRACTION) - 1 | 1ull << FRACTION;
    const int first = clamp(int(bits >> FRACTION) - BIAS, -1, BIAS) - FRACTION + 62;
    uint limbs[LIMBS];
    uint64_t carry = 0;
    [ForceUnroll] for (int k = LIMBS - 1; k >= 0; k--) {
        const uint64_t pair = uint64_t(two_over_pi[(first >> 5) + k]) << 32 | two_over_pi[(first >> 5) + k + 1];
        const uint64_t factor = pair << (first & 31) >> 32, low = uint(digits) * factor + uint(carry);
        limbs[k] = uint(low);
        carry = (low >> 32) + (carry >> 32) + (digits >> 32) * factor;
    }
    const bool reduces = abs(x) > K(0.75);
    const uint quadrant = select(reduces, limbs[0] + (1u << 29) >> 30, 0u), flip = uint(int(limbs[0] << 2) >> 31);
    T part = 0, odd = 1, even = 1;
    [ForceUnroll] for (int k = LIMBS - 1; k >= 0; k--)
        part = part * TWO_TO(-32) + T((limbs[k] ^ flip) & ~0u >> (k == 0 ? 2 : 0));
    const T r = select(reduces, part * select(flip != 0, -HALF_PI, HALF_PI) * TWO_TO(-30), abs(x));
    SERIES(4, 8, odd = 1 - odd * (r * r * (1 / T(2 * k * (2 * k + 1)))));
    SERIES(5, 8, even = 1 - even * (r * r * (1 / T(2 * k * (2 * k - 1)))));
    const T sine = select((quadrant & 1) != 0, even, r * odd), cosine = select((quadrant & 1) != 0, -r * odd, even);
    const T sign = select(abs(x) < INFINITE, select(quadrant > 1, T(-1), T(1)), NOT_A_NUMBER);
    return vector<T, 2>(select(vk_is_negative(x), -sine, sine) * sign, cosine * sign);
}

T vk_sin(T x) { return vk_sincos(x).x; }
T vk_cos(T x) { return vk_sincos(x).y; }
T vk_tan(T x) { const vector<T, 2> both = vk_sincos(x); return both.x / both.y; }
