// Each thread picks one element of the result (outer, count, inner), as PARTS values of type WORD.
// The steps are each input's strides in elements, which are 0 where it is broadcast.
KB_KERNEL void take_lines(
    INPUT(x), INPUT(indices), OUTPUT(result), kb_size size, kb_size length, kb_size count, kb_size inner,
    kb_size x_outer_step, kb_size x_step, kb_size x_inner_step,
    kb_size index_outer_step, kb_size index_step, kb_size index_inner_step)
{
    const kb_size position = KB_GLOBAL_ID(0);
    if (position >= size) return;
    kb_size outer = position;
    const kb_size column = inner > 1 ? TAKE(outer, inner) : 0;
    const kb_size place = TAKE(outer, count);
    const kb_size where = outer * index_outer_step + place * index_step + column * index_inner_step;
    const kb_size index = ELEMENTS(const kb_int64, indices)[where];
    const kb_size at = outer * x_outer_step + (index < 0 ? index + length : index) * x_step + column * x_inner_step;
    for (int part = 0; part < PARTS; part++) {
        ELEMENTS(WORD, result)[position * PARTS + part] = ELEMENTS(const WORD, x)[at * PARTS + part];
    }
}
