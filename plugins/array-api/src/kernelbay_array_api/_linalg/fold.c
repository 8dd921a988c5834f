// One pass of vecdot or vector_norm: from (outer, length, inner) to (outer, parts, inner).
//
// T is real. A complex element is two neighbouring values, so that one kernel serves both kinds. A part has the
// terms that start at part * part_step and lie term_step apart, and at most RUN of them.

KB_KERNEL void fold(
    INPUT(a), INPUT(b), OUTPUT(result), kb_size count, kb_size length, kb_size inner, kb_size parts,
    kb_size part_step, kb_size term_step, kb_size term, kb_size join, kb_size from_complex, kb_size to_complex,
    kb_size takes_root)
{
    const kb_size thread = KB_GLOBAL_ID(0);
    if (thread >= count) return;
    kb_size matrix = thread;
    const kb_size column = TAKE(matrix, inner);
    const kb_size first = TAKE(matrix, parts) * part_step;
    const kb_size end = least(length, first + RUN * term_step);
    KB_GLOBAL const T* a = ELEMENTS(const T, a);
    KB_GLOBAL const T* b = ELEMENTS(const T, b);

    T total = join == JOIN_MIN ? (T)INFINITY : (T)0;
    T imaginary = 0;
    for (kb_size row = first; row < end; row += term_step) {
        const kb_size at = (matrix * length + row) * inner + column;
        T value;
        if (!from_complex) {
            value = term == TERM_PRODUCT ? a[at] * b[at] : term == TERM_MAGNITUDE ? fabs(a[at]) : a[at];
        } else if (term == TERM_PRODUCT) {
            value = a[2 * at] * b[2 * at] + a[2 * at + 1] * b[2 * at + 1];
            imaginary += a[2 * at] * b[2 * at + 1] - a[2 * at + 1] * b[2 * at];
        } else {
            value = hypot(a[2 * at], a[2 * at + 1]);
        }
        if (join == JOIN_ADD) {
            total += value;
        } else if (isnan(value) || (join == JOIN_MAX ? value > total : value < total)) {
            total = value;
        }
    }
    if (to_complex) {
        ELEMENTS(T, result)[2 * thread] = total;
        ELEMENTS(T, result)[2 * thread + 1] = imaginary;
    } else {
        ELEMENTS(T, result)[thread] = takes_root ? sqrt(total) : total;
    }
}
