// Running totals along the middle axis of (outer, length, inner). This file follows fold.c.
//
// A long line is cut into pieces. A first launch finds the total of each piece, those totals are scanned in
// the same way, and a last launch scans each piece from the total of all before it, its carry. The order of
// the operations depends only on the shape. `initial` is 1 if each line of results starts with the identity.

// Each thread scans one piece. States are scanned in place: the source is then the target.
KB_KERNEL void scan_pieces(INPUT(source), INPUT(carries), OUTPUT(target), STAGE, int initial)
{
    PLACE_THREAD
    const kb_size top = piece * span, end = least(top + span, length);
    const kb_size place = slab * (length + initial) * inner + column;
    if (initial && piece == 0) ELEMENTS(R, target)[place] = of_nothing();
    if (length == 0) return;
    if (raw) {
        KB_GLOBAL const T* values = ELEMENTS(const T, source) + line;
        KB_GLOBAL R* results = ELEMENTS(R, target) + (place + initial * inner);
        State state = lift(values[top * row_stride], top);
        if (piece > 0) state = merge(ELEMENTS(const State, carries)[thread - inner], state);
        results[top * inner] = finish(state);
        for (kb_size row = top + 1; row < end; row++) {
            state = merge(state, lift(values[row * row_stride], row));
            results[row * inner] = finish(state);
        }
    } else {
        KB_GLOBAL State* states = ELEMENTS(State, target) + place;
        State state = states[top * inner];
        if (piece > 0) state = merge(ELEMENTS(const State, carries)[thread - inner], state);
        states[top * inner] = state;
        for (kb_size row = top + 1; row < end; row++) {
            state = merge(state, states[row * inner]);
            states[row * inner] = state;
        }
    }
}

#if THREADS > 1

#if T_IS_COMPLEX
#define AS_RESULT(x) (x)
#else
#define AS_RESULT(x) ((R)T_VALUE(x))
#endif

// Each block takes one piece of THREADS * ITEMS elements, where `inner` is 1. The piece passes through shared
// memory, so that neighbouring threads read and write neighbouring elements while each scans ITEMS in a row.
// With `totals`, the block leaves only the piece's total.
KB_KERNEL void scan_tiles(
    INPUT(source), INPUT(carries), OUTPUT(target),
    kb_size length, kb_size pieces, kb_size slab_stride, kb_size row_stride, int totals, int initial)
{
    KB_SHARED R tile[THREADS * ITEMS];
    KB_SHARED State sums[THREADS];
    const int thread = (int)KB_LOCAL_ID(0), first = thread * ITEMS;
    const kb_size block = KB_GROUP_ID(0);
    kb_size slab = block;
    const kb_size piece = TAKE(slab, pieces), top = piece * (THREADS * ITEMS);
    const int rows = (int)least(THREADS * ITEMS, length - top);

    KB_GLOBAL const T* values = ELEMENTS(const T, source) + (slab * slab_stride + top * row_stride);
    for (int k = 0; k < ITEMS; k++) {
        const int row = k * THREADS + thread;
        if (row < rows) tile[row] = AS_RESULT(values[row * row_stride]);
        else tile[row] = of_nothing();
    }
    KB_BARRIER();

    State state = state_of(tile[first]);
    for (int k = 1; k < ITEMS; k++) state = merge(state, state_of(tile[first + k]));
    sums[thread] = state;
    KB_BARRIER();
    for (int reach = 1; reach < THREADS; reach *= 2) {
        if (thread >= reach) state = merge(sums[thread - reach], state);
        KB_BARRIER();
        sums[thread] = state;
        KB_BARRIER();
    }

    if (totals) {
        if (thread == THREADS - 1) ELEMENTS(State, target)[block] = state;
    } else {
        state = state_of(tile[first]);
        if (thread > 0) state = merge(sums[thread - 1], state);
        if (piece > 0) state = merge(ELEMENTS(const State, carries)[block - 1], state);
        tile[first] = finish(state);
        for (int k = 1; k < ITEMS; k++) {
            state = merge(state, state_of(tile[first + k]));
            tile[first + k] = finish(state);
        }
    }
    KB_BARRIER();

    if (!totals) {
        const kb_size place = slab * (length + initial);
        KB_GLOBAL R* results = ELEMENTS(R, target);
        if (initial && piece == 0 && thread == 0) results[place] = of_nothing();
        for (int row = thread; row < rows; row += THREADS) results[place + initial + top + row] = tile[row];
    }
}

#endif
