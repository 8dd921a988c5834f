// Dropping and repeating elements of type WORD. ops.py says what `ends` holds.

KB_KERNEL void count_blocks(INPUT(mask), OUTPUT(counts), kb_size size, kb_size block)
{
    const kb_size first = KB_GLOBAL_ID(0) * block;
    if (first >= size) return;
    KB_GLOBAL const kb_uint8* mask = ELEMENTS(const kb_uint8, mask) + first;
    const kb_size length = least(block, size - first);
    kb_size count = 0;
    for (kb_size k = 0; k < length; k++) count += mask[k] != 0;
    ELEMENTS(kb_int64, counts)[KB_GLOBAL_ID(0)] = count;
}

// A thread takes `span` elements, which is a whole block or a single one. For positions, `x` is not read.
KB_KERNEL void compact(
    INPUT(mask), INPUT(ends), INPUT(x), OUTPUT(kept),
    kb_size size, kb_size block, kb_size span, kb_size count, int positions)
{
    KB_GLOBAL const kb_uint8* KB_RESTRICT mask = ELEMENTS(const kb_uint8, mask);
    const kb_size first = KB_GLOBAL_ID(0) * span;
    if (first >= size || (span == 1 && !mask[first])) return;
    kb_size number = first;
    const kb_size before = TAKE(number, block);
    kb_size done = number ? ELEMENTS(const kb_int64, ends)[number - 1] : 0;
    if (done < 0) return;
    for (kb_size k = first - before; k < first; k++) done += mask[k] != 0;
    for (kb_size k = first; k < least(first + span, size) && done < count; k++) {
        if (mask[k]) ELEMENTS(WORD, kept)[done++] = positions ? (WORD)k : ELEMENTS(const WORD, x)[k];
    }
}

// `x` is (rows, own, inner), and the result is (rows, length, inner). If `each` is not 0, every slice is
// repeated that often, and `ends` is not read.
KB_KERNEL void repeat(
    INPUT(x), INPUT(ends), OUTPUT(result),
    kb_size size, kb_size own, kb_size length, kb_size inner, kb_size each)
{
    kb_size row = KB_GLOBAL_ID(0);
    if (row >= size) return;
    const kb_size column = TAKE(row, inner);
    const kb_size position = TAKE(row, length);
    kb_size slice = 0;
    if (each) {
        slice = position;
        TAKE(slice, each);
    } else {
        for (kb_size most = own - 1; slice < most;) {
            const kb_size middle = (slice + most) >> 1;
            if (ELEMENTS(const kb_int64, ends)[middle] <= position) slice = middle + 1;
            else most = middle;
        }
    }
    ELEMENTS(WORD, result)[KB_GLOBAL_ID(0)] = ELEMENTS(const WORD, x)[(row * own + slice) * inner + column];
}
