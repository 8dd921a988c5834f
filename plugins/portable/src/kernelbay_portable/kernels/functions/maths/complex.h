// The maths functions on the complex type T, whose parts are of type R and have BITS bits.
// An odd function that commutes with conjugation gives its sibling on the other axis by swapping the parts.

#if BITS == 32
#define K(literal) literal##f
#define REAL(op) op##_float32
#else
#define K(literal) literal
#define REAL(op) op##_float64
#endif
#define LN2 K(0.69314718055994531)
#define HALF_PI K(1.5707963267948966)

KB_FUNCTION T F(times)(T z, R factor) { return F(make)(z.re * factor, z.im * factor); }
KB_FUNCTION T F(tan)(T z) { return F(swapped)(F(tanh)(F(swapped)(z))); }
KB_FUNCTION T F(log2)(T z) { return F(times)(F(log)(z), K(1.4426950408889634)); }
KB_FUNCTION T F(log10)(T z) { return F(times)(F(log)(z), K(0.43429448190325183)); }

KB_FUNCTION T F(expm1)(T z)
{
    const T grown = F(exp)(z);
    if (!(fabs(z.re) < 1) || (z.re == 0 && z.im == 0)) return F(make)(grown.re - 1, grown.im);
    const R halfway = sin(z.im / 2);
    return F(make)(expm1(z.re) * cos(z.im) - 2 * halfway * halfway, grown.im);
}

KB_FUNCTION T F(log1p)(T z)
{
    const T plain = F(log)(F(make)(1 + z.re, z.im));
    const R excess = z.re * (2 + z.re) + z.im * z.im;  // |1 + z|² - 1
    return F(make)(fabs(excess) < K(0.5) ? log1p(excess) / 2 : plain.re, plain.im);
}

// Kahan's formulas, in which nothing cancels. This is the real part of acos(z) or else of asin(z), and the
// imaginary part of asin(z).
KB_FUNCTION T F(arc)(T z, int of_cosine)
{
    R opposite = z.re, adjacent = fabs(z.im), size;
    if (fmax(fabs(z.re), fabs(z.im)) > K(268435456.0)) {  // 1 + z² rounds to z²
        size = F(log)(z).re + LN2;
    } else {
        const T left = F(sqrt)(F(make)(1 - z.re, -z.im)), right = F(sqrt)(F(make)(1 + z.re, z.im));
        size = REAL(asinh)(fabs(left.re * right.im) + fabs(left.im * right.re));
        adjacent = z.re == 0 ? K(1.0) : left.re * right.re - left.im * right.im;  // also if z.im is NaN
    }
    return F(make)(atan2(of_cosine ? adjacent : opposite, of_cosine ? opposite : adjacent), copysign(size, z.im));
}

KB_FUNCTION T F(asin)(T z) { return F(arc)(z, 0); }
KB_FUNCTION T F(acos)(T z) { return F(conj)(F(arc)(z, 1)); }
KB_FUNCTION T F(asinh)(T z) { return F(swapped)(F(asin)(F(swapped)(z))); }

KB_FUNCTION T F(acosh)(T z)
{
    const T angle = F(arc)(z, 1);
    return F(make)(fabs(angle.im), copysign(angle.re, z.im));
}

KB_FUNCTION T F(atanh)(T z)
{
    const R x = fabs(z.re), y = z.im;
    if (fmax(x, fabs(y)) > K(1e18)) {  // the real part is that of 1 / z
        const R size = F(abs)(F(make)(x / 2, y / 2));
        const R angle = y != y || (x != x && !isinf(y)) ? (R)NAN : copysign(HALF_PI, y);
        return F(make)(copysign(isinf(size) ? K(0.0) : x / 4 / size / size, z.re), angle);
    }
    const R angle = atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2;
    if (x == 0) return F(make)(z.re, angle);
    if (x == 1 && fabs(y) < K(1e-9)) return F(make)(copysign((LN2 - log(fabs(y))) / 2, z.re), angle);
    return F(make)(copysign(log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4, z.re), angle);
}

KB_FUNCTION T F(atan)(T z) { return F(swapped)(F(atanh)(F(swapped)(z))); }

// As in NumPy, small whole exponents multiply, so that the square of i is exactly -1.
KB_FUNCTION T F(pow)(T a, T b)
{
    const T one = F(make)(1, 0);
    if (b.re == 0 && b.im == 0) return one;
    if (a.re == 0 && a.im == 0) return F(times)(one, b.re > 0 ? K(0.0) : (R)NAN);
    if (b.im != 0 || !(fabs(b.re) < 100) || b.re != (R)(int)b.re) return F(exp)(F(multiply)(b, F(log)(a)));
    int bits = (int)fabs(b.re);
    for (; (bits & 1) == 0; bits >>= 1) a = F(multiply)(a, a);
    T result = a;
    for (bits >>= 1; bits != 0; bits >>= 1) {
        a = F(multiply)(a, a);
        if ((bits & 1) != 0) result = F(multiply)(result, a);
    }
    return b.re < 0 ? F(divide)(one, result) : result;
}

#undef HALF_PI
#undef LN2
#undef REAL
#undef K
