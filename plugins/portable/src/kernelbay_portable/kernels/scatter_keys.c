// A key is an index, followed by its position in `bits` bits, so that sorting keeps equal indices in order.
KB_KERNEL void kb_scatter_keys(INPUT(indices), OUTPUT(keys), kb_size length, kb_size count, int bits)
{
    const kb_size position = KB_GLOBAL_ID(0);
    if (position >= count) return;
    const kb_size index = ELEMENTS(const kb_int64, indices)[position];
    ELEMENTS(kb_uint64, keys)[position] =
        (kb_uint64)(index < 0 ? index + length : index) << bits | (kb_uint64)position;
}
