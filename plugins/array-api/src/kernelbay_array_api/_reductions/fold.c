// One stage of a reduction along the middle axis of (outer, length, inner). Each thread folds one piece of a
// line, so the stage leaves (outer, pieces, inner) states, and the last stage leaves results.
//
// A file of rules/ says how elements of type T become a result of type R:
//   State lift(T, kb_size row)     the state of one element
//   State merge(State, State)
//   R finish(State)                or the macro FINISH, which may use the parameters that OPTIONS adds
//   R of_nothing()                 the result for no elements
//   IS_DECIDED(state)              optional: whether no further element can change the result

#ifndef FINISH
#define OPTIONS
#define FINISH(state) finish(state)
#endif
#ifndef IS_DECIDED
#define IS_DECIDED(state) 0
#endif

// `raw` says whether the source holds elements or states. The strides are the source's.
#define STAGE \
    kb_size count, kb_size length, kb_size inner, kb_size pieces, kb_size span, \
    kb_size slab_stride, kb_size row_stride, kb_size column_stride, int raw

#define PLACE_THREAD \
    const kb_size thread = KB_GLOBAL_ID(0); \
    if (thread >= count) return; \
    kb_size slab = thread; \
    const kb_size column = TAKE(slab, inner), piece = TAKE(slab, pieces); \
    const kb_size line = slab * slab_stride + column * column_stride;

// With `interleaved`, a piece has every `pieces`-th row, so that neighbouring threads read neighbouring memory.
KB_KERNEL void fold(INPUT(source), OUTPUT(target), STAGE, int interleaved, int last OPTIONS)
{
    PLACE_THREAD
    if (length == 0) {
        ELEMENTS(R, target)[thread] = of_nothing();
        return;
    }
    const kb_size top = interleaved ? piece : piece * span, step = interleaved ? pieces : 1;
    const kb_size end = interleaved ? length : least(top + span, length);
    State state;
    if (raw) {
        KB_GLOBAL const T* values = ELEMENTS(const T, source) + line;
        state = lift(values[top * row_stride], top);
        for (kb_size row = top + step; row < end && !IS_DECIDED(state); row += step) {
            state = merge(state, lift(values[row * row_stride], row));
        }
    } else {
        KB_GLOBAL const State* states = ELEMENTS(const State, source) + line;
        state = states[top * row_stride];
        for (kb_size row = top + step; row < end; row += step) state = merge(state, states[row * row_stride]);
    }
    if (last) ELEMENTS(R, target)[thread] = FINISH(state);
    else ELEMENTS(State, target)[thread] = state;
}
