// Fills `result` with `length` evenly spaced numbers of PARTS values of type T each.
// `terms` has the first number, the step and the last number, in values of type TERM.
KB_KERNEL void fill_range(INPUT(terms), OUTPUT(result), kb_size length)
{
    const kb_size i = KB_GLOBAL_ID(0);
    if (i >= length) return;
    KB_GLOBAL const TERM* terms = ELEMENTS(const TERM, terms);
    for (int part = 0; part < PARTS; part++) {
#if T_IS_FLOAT
        // A compiler may fuse a plain product with the sum, which would round differently from the host.
        const TERM between = terms[part] + fma((TERM)i, terms[PARTS + part], (TERM)0);
        const TERM value = i == length - 1 ? terms[2 * PARTS + part] : i ? between : terms[part];
#else
        const kb_uint64 value = terms[0] + (kb_uint64)i * terms[1];
#endif
        ELEMENTS(T, result)[i * PARTS + part] = (T)value;
    }
}
