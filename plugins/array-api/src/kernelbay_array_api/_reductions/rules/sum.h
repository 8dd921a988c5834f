// Sums of floats. Each addition's rounding error is found exactly (Knuth's two-sum) and summed beside it.

typedef struct { R sum, error; } State;

KB_FUNCTION State state_of(R value)
{
    const State state = {value, (R)0};
    return state;
}

KB_FUNCTION State lift(T x, kb_size row) { return state_of((R)T_VALUE(x)); }

KB_FUNCTION State merge(State a, State b)
{
    const R sum = a.sum + b.sum, from_b = sum - a.sum;
    const State state = {sum, a.error + (b.error + ((a.sum - (sum - from_b)) + (b.sum - from_b)))};
    return state;
}

// The error is NaN once the sum is infinite, and adding an error of 0 would lose the sign of a zero.
KB_FUNCTION R finish(State state) { return fabs(state.error) > 0 ? state.sum + state.error : state.sum; }
KB_FUNCTION R of_nothing() { return (R)0; }
