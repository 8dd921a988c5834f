// The ops on the complex type T that operations.py leaves to this file. The parts are of type R.
// No literal here is a double, as some devices have none.

KB_FUNCTION T F(make)(R re, R im)
{
    const T z = {re, im};
    return z;
}

KB_FUNCTION R F(abs)(T z) { return isinf(z.re) || isinf(z.im) ? (R)INFINITY : hypot(z.re, z.im); }
KB_FUNCTION T F(negative)(T z) { return F(make)(-z.re, -z.im); }
KB_FUNCTION T F(add)(T a, T b) { return F(make)(a.re + b.re, a.im + b.im); }
KB_FUNCTION T F(subtract)(T a, T b) { return F(make)(a.re - b.re, a.im - b.im); }

KB_FUNCTION T F(where)(kb_uint8 condition, T a, T b)
{
    return F(make)(condition ? a.re : b.re, condition ? a.im : b.im);
}

// NumPy orders by the real part and then the imaginary; a NaN in either leaves a number unordered.

KB_FUNCTION kb_uint8 F(has_nan)(T z) { return z.re != z.re || z.im != z.im; }
KB_FUNCTION kb_uint8 F(equal)(T a, T b) { return a.re == b.re && a.im == b.im; }
KB_FUNCTION kb_uint8 F(not_equal)(T a, T b) { return !F(equal)(a, b); }

KB_FUNCTION kb_uint8 F(less)(T a, T b)
{
    return (a.re < b.re && a.im == a.im && b.im == b.im) || (a.re == b.re && a.im < b.im);
}

KB_FUNCTION kb_uint8 F(less_equal)(T a, T b) { return F(less)(a, b) || F(equal)(a, b); }
KB_FUNCTION T F(maximum)(T a, T b) { return F(where)(F(has_nan)(a) || F(less_equal)(b, a), a, b); }
KB_FUNCTION T F(minimum)(T a, T b) { return F(where)(F(has_nan)(a) || F(less_equal)(a, b), a, b); }

KB_FUNCTION T F(multiply)(T a, T b)
{
    return F(make)(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

// Smith's method, which squares nothing that could overflow.
KB_FUNCTION T F(divide)(T a, T b)
{
    if (b.re == 0 && b.im == 0) return F(make)(a.re / fabs(b.re), a.im / fabs(b.re));
    if (fabs(b.re) >= fabs(b.im)) {
        const R ratio = b.im / b.re, size = b.re + b.im * ratio;
        return F(make)((a.re + a.im * ratio) / size, (a.im - a.re * ratio) / size);
    }
    const R ratio = b.re / b.im, size = b.im + b.re * ratio;
    return F(make)((a.re * ratio + a.im) / size, (a.im * ratio - a.re) / size);
}

KB_FUNCTION T F(sqrt)(T z)
{
    if (isinf(z.im)) return F(make)((R)INFINITY, z.im);
    if (z.re == 0 && z.im == 0) return F(make)(0, z.im);
    // Scaling by a power of four keeps the sum below from overflowing or going subnormal.
    const R root = fmax(fabs(z.re), fabs(z.im)) > 1 ? (R)0.5f : (R)67108864.0f;
    const R re = fabs(z.re) * root * root, im = z.im * root * root;
    const R larger = sqrt((re + F(abs)(F(make)(re, im))) / 2) / root;
    const R smaller = fabs(z.im) / (2 * larger);
    return z.re >= 0 ? F(make)(larger, copysign(smaller, z.im)) : F(make)(smaller, copysign(larger, z.im));
}

KB_FUNCTION T F(log)(T z)
{
    const R a = fabs(z.re), b = fabs(z.im), size = F(abs)(z);
    const R angle = atan2(z.im, z.re);
    if (size > (R)0.7f && size < (R)1.5f) {  // rounding size would lose most of size - 1
        const R larger = fmax(a, b), smaller = fmin(a, b);
        return F(make)(log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2, angle);
    }
    if (isinf(size)) return F(make)(log(F(abs)(F(make)(a / 2, b / 2))) + log((R)2), angle);
    return F(make)(log(size), angle);
}

// factor * exp(x), which may be finite although exp(x) is not. A zero stays a zero.
KB_FUNCTION R F(grow)(R factor, R x)
{
    if (factor == 0) return factor;
    if (!(x > 80)) return factor * exp(x);
    const R root = exp(x / 2);
    return factor * root * root;
}

KB_FUNCTION T F(exp)(T z)
{
    if (isinf(z.re) && z.im - z.im != 0) return z.re < 0 ? F(make)(0, 0) : F(make)(z.re, (R)NAN);
    return F(make)(F(grow)(cos(z.im), z.re), F(grow)(sin(z.im), z.re));
}

// (even * cosh(x), odd * sinh(x))
KB_FUNCTION T F(hyperbolic)(R even, R odd, R x)
{
    if (x == 0) return F(make)(even, odd == odd ? odd * x : x);
    if (fabs(x) < 40) return F(make)(even * cosh(x), odd * sinh(x));
    return F(make)(F(grow)(even / 2, fabs(x)), F(grow)((x < 0 ? -odd : odd) / 2, fabs(x)));
}

KB_FUNCTION T F(swapped)(T z) { return F(make)(z.im, z.re); }

KB_FUNCTION T F(sinh)(T z)
{
    if (isinf(z.re) && z.im - z.im != 0) return F(make)(z.re, (R)NAN);
    return F(swapped)(F(hyperbolic)(sin(z.im), cos(z.im), z.re));
}

KB_FUNCTION T F(cosh)(T z)
{
    if (isinf(z.re) && z.im - z.im != 0) return F(make)((R)INFINITY, (R)NAN);
    return F(hyperbolic)(cos(z.im), sin(z.im), z.re);
}

KB_FUNCTION T F(sin)(T z) { return F(swapped)(F(sinh)(F(swapped)(z))); }
KB_FUNCTION T F(cos)(T z) { return F(cosh)(F(make)(-z.im, z.re)); }

// (sinh x cosh x + i sin y cos y) / (sinh² x + cos² y): nothing cancels, even beside a pole.
KB_FUNCTION T F(tanh)(T z)
{
    const R sine = sin(z.im), cosine = cos(z.im);
    if (isinf(z.re)) return F(make)(copysign((R)1, z.re), copysign((R)0, z.im));
    if (z.im == 0) return F(make)(tanh(z.re), z.im);
    if (fabs(z.re) > 22 && sine == sine) {
        return F(make)(copysign((R)1, z.re), 4 * sine * cosine * exp(-2 * fabs(z.re)));
    }
    const R odd = sinh(z.re), size = odd * odd + cosine * cosine;
    return F(make)(z.re == 0 ? z.re : odd * cosh(z.re) / size, sine * cosine / size);
}

KB_FUNCTION T F(sigmoid)(T z)
{
    const T decaying = z.re < 0 ? z : F(negative)(z);
    const T decay = F(exp)(decaying);
    // 1 + decay, written so that it doesn't cancel beside a pole.
    const R halfway = cos(z.im / 2);
    const R sum = decay.re > (R)-0.5f ? 1 + decay.re : 2 * halfway * halfway + expm1(decaying.re) * cos(z.im);
    return F(divide)(z.re < 0 ? decay : F(make)(1, 0), F(make)(sum, decay.im));
}
