// Rules whose state is one number of type W, which for integers is unsigned so that it wraps around.
// LIFTED, MERGED and DECIDED are expressions of the parameters beside them.

typedef W State;

KB_FUNCTION State state_of(R value) { return (W)value; }
KB_FUNCTION State lift(T x, kb_size row) { return (W)(LIFTED); }
KB_FUNCTION State merge(State a, State b) { return (W)(MERGED); }
KB_FUNCTION R finish(State state) { return (R)state; }
KB_FUNCTION R of_nothing() { return (R)IDENTITY; }
#define IS_DECIDED(state) (DECIDED)
