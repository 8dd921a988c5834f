// The first of the smallest values, where NaN is smaller than all others.

typedef struct { kb_size row; T value; } State;

KB_FUNCTION bool beats(T a, T b) { return (b == b) & ((a != a) | (a < b)); }

KB_FUNCTION State lift(T x, kb_size row)
{
    const State state = {row, T_VALUE(x)};
    return state;
}

KB_FUNCTION State merge(State a, State b)
{
    const bool wins = beats(b.value, a.value) | (!beats(a.value, b.value) & (b.row < a.row));
    const State state = {wins ? b.row : a.row, wins ? b.value : a.value};
    return state;
}

KB_FUNCTION R finish(State state) { return state.row; }
KB_FUNCTION R of_nothing() { return 0; }  // the op refuses empty lines
