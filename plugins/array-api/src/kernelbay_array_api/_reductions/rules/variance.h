// The count, the mean and the sum of squared deviations, merged by the formula of Chan, Golub and LeVeque.
// The mean is measured from one of the values, so data far from zero loses no digits. All values are halved,
// so that no difference between two of them overflows.

typedef struct { R count, origin, mean, squares; } State;

KB_FUNCTION State lift(T x, kb_size row)
{
    const R value = (R)T_VALUE(x) / 2;
    const State state = {(R)1, value, (R)0, value - value};  // NaN for an infinity
    return state;
}

KB_FUNCTION State merge(State a, State b)
{
    const R count = a.count + b.count, gap = (b.origin - a.origin) + (b.mean - a.mean);
    const R shift = gap * (b.count / count);
    const State state = {count, a.origin, a.mean + shift, a.squares + (b.squares + gap * shift * a.count)};
    return state;
}

#define OPTIONS , R divisor, int root
#define FINISH(state) (root ? sqrt(state.squares / divisor) * 2 : state.squares / divisor * 4)
KB_FUNCTION R of_nothing() { return (R)NAN; }
