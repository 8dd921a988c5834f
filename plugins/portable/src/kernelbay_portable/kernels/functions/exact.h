// The ops with exact results that are too long for a line of operations.py. The dialect has no rounding, no
// remainder and no way to read a float's bits, so these are made of arithmetic.

#if IS_FLOAT || IS_COMPLEX
// From 1 / EPSILON on, floats are whole numbers, so adding that much rounds away the fraction.
KB_FUNCTION R F(nearest)(R a)
{
    const R whole = (R)(1 / EPSILON);
    return fabs(a) < whole ? copysign((fabs(a) + whole) - whole, a) : a;
}
#endif

#if IS_COMPLEX
KB_FUNCTION T F(sign)(T z)
{
    const R size = F(abs)(z);
    if (size == 0) return F(make)(0, 0);
    if (size != size || (isinf(z.re) && isinf(z.im))) return F(make)((R)NAN, (R)NAN);
    if (isinf(z.re)) return F(make)(copysign((R)1, z.re), 0);
    if (isinf(z.im)) return F(make)(0, copysign((R)1, z.im));
    return F(make)(z.re / size, z.im / size);
}
#endif

#if IS_FLOAT
#ifdef IS_VECTOR
#define IN_ANY_LANE(mask) any(mask)
#else
#define IN_ANY_LANE(mask) (mask)
#endif

KB_FUNCTION T F(floor)(T a)
{
    const T closest = F(nearest)(a);
    return closest > a ? closest - (T)1 : closest;
}

// C's fmod, by long division. A digit is small enough that an inexact division finds it to within 1, and
// fma leaves what remains exactly.
KB_FUNCTION T F(leftover)(T a, T b)
{
    const T base = (T)(1 / (8 * EPSILON));
    // A device may compare subnormals and yet flush them in products. The loops would never end for those.
    const B regular = (fabs(a) < (T)INFINITY) & (fabs(b) * base > (T)0);
    const T step = regular ? fabs(b) : (T)1;
    T rest = regular ? fabs(a) : (T)0;
    while (IN_ANY_LANE(rest >= step)) {
        T unit = step;
        while (IN_ANY_LANE(unit * base <= rest)) unit = unit * base <= rest ? unit * base : unit;
        const T left = fma(-F(nearest)(rest / unit), unit, rest);
        rest = rest < unit ? rest : left < (T)0 ? left + unit : left;
    }
    return regular ? copysign(rest, a) : (T)NAN;
}

KB_FUNCTION T F(remainder)(T a, T b)
{
    const T rest = F(leftover)(a, b);
    return copysign((rest != (T)0) & ((rest < (T)0) != (b < (T)0)) ? rest + b : rest, b);
}

// As in Python, this agrees with the remainder, so 1 // 0.1 is 9.
KB_FUNCTION T F(floor_divide)(T a, T b)
{
    const T rest = F(leftover)(a, b), truncated = (a - rest) / b;
    const T rough = (rest != (T)0) & ((rest < (T)0) != (b < (T)0)) ? truncated - (T)1 : truncated;
    const T below = F(floor)(rough), whole = rough - below > (T)0.5f ? below + (T)1 : below;
    return b == (T)0 ? a / b : rough == (T)0 ? copysign((T)0, a) * copysign((T)1, b) : whole;
}

// Just over half of EPSILON times a normal number lies between a half and one and a half of the gap to its
// neighbour, so the sum rounds to that neighbour.
KB_FUNCTION T F(nextafter)(T a, T b)
{
    const T size = fabs(a), outwards = (a < b) != (a < (T)0) ? (T)1 : (T)-1;
    const T normal = fma(outwards * (T)(EPSILON / 2 * (1 + EPSILON)), size, size);
    const T next = size < (T)LEAST_NORMAL ? size + outwards * (T)(LEAST_NORMAL * EPSILON) : normal;
    const T moved = a == (T)0 ? copysign(next, b) : copysign(size > (T)LARGEST ? (T)LARGEST : next, a);
    return a == b ? b : (a < b) | (a > b) ? moved : a + b;
}

#undef IN_ANY_LANE
#endif

#if IS_SIGNED
// C rounds towards zero, and may trap on a divisor of 0 or -1. Vulkan leaves % undefined for negative operands.
KB_FUNCTION T F(floor_divide)(T a, T b)
{
    if (b == 0 || b == -1) return F(multiply)(a, b);
    return (T)(a / b - (a / b * b != a && (a < 0) != (b < 0) ? 1 : 0));
}

KB_FUNCTION T F(remainder)(T a, T b)
{
    if (b == 0 || b == -1) return 0;
    const T rest = (T)(a - a / b * b);
    return rest != 0 && (a < 0) != (b < 0) ? (T)(rest + b) : rest;
}
#endif
