// Products of floats and complex numbers. A part of a line may overflow where no running product does, as in
// 0 * 1 * 2 * ... * 1000, so a state keeps its own exponent: its value is multiplied by SCALE ** exponent.
// `a` and `b` are the real and imaginary parts, or else the value and the rounding errors that it has lost.

typedef struct { W a, b; kb_size exponent; } State;

// The range of a float spans fewer factors of SCALE than this.
#define MOST_SCALINGS 10

KB_FUNCTION State scaled(W a, W b, kb_size exponent)
{
    W size = R_IS_COMPLEX ? fmax(fabs(a), fabs(b)) : fabs(a);
    while (size > SCALE ? !isinf(size) : size < 1 / SCALE && size > 0) {
        const W factor = size > 1 ? 1 / SCALE : SCALE;
        exponent += size > 1 ? 1 : -1;
        a *= factor;
        b *= factor;
        size *= factor;
    }
    const State state = {a, b, exponent};
    return state;
}

KB_FUNCTION W unscaled(W value, kb_size exponent)
{
    for (kb_size left = least(exponent < 0 ? -exponent : exponent, MOST_SCALINGS); left > 0; left--) {
        value *= exponent < 0 ? 1 / SCALE : SCALE;
    }
    return value;
}

#if R_IS_COMPLEX

KB_FUNCTION State state_of(R value) { return scaled((W)value.re, (W)value.im, 0); }
KB_FUNCTION State lift(T x, kb_size row) { return state_of(x); }

KB_FUNCTION State merge(State p, State q)
{
    return scaled(p.a * q.a - p.b * q.b, p.a * q.b + p.b * q.a, p.exponent + q.exponent);
}

KB_FUNCTION R finish(State state)
{
    const R value = {(R_SCALAR)unscaled(state.a, state.exponent), (R_SCALAR)unscaled(state.b, state.exponent)};
    return value;
}

#else

KB_FUNCTION State state_of(R value) { return scaled(value, (W)0, 0); }
KB_FUNCTION State lift(T x, kb_size row) { return state_of((R)T_VALUE(x)); }

KB_FUNCTION State merge(State p, State q)
{
    const W product = p.a * q.a;
    const W error = fma(p.a, q.a, -product) + p.a * q.b + p.b * (q.a + q.b);
    return scaled(product, error, p.exponent + q.exponent);
}

// The error is NaN once the product is infinite, and adding an error of 0 would lose the sign of a zero.
KB_FUNCTION R finish(State state)
{
    return unscaled(fabs(state.b) > 0 ? state.a + state.b : state.a, state.exponent);
}

#endif

KB_FUNCTION R of_nothing()
{
    const State one = {(W)1, (W)0, 0};
    return finish(one);
}
