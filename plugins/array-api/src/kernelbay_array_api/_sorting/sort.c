// The kernels around the kit's sort, for elements of type WORD. keys.py explains the keys.

// For integers, `infinity` is 0. Larger bits than `cap` count as it, since any byte but 0 is a true bool.
#define ORDER kb_int64 cap, kb_int64 infinity, kb_int64 flip
#define KEY(bits) key_of(bits, (WORD)cap, (WORD)infinity, (WORD)flip)
#define ONES ((WORD)(~(WORD)0))

KB_FUNCTION WORD key_of(WORD bits, WORD cap, WORD infinity, WORD flip)
{
    if (!infinity) return (WORD)((bits > cap ? cap : bits) ^ flip);
    const WORD magnitude = bits & (ONES >> 1);
    return magnitude > infinity ? ONES : (WORD)((WORD)(bits == magnitude ? magnitude : (WORD)0 - magnitude) ^ flip);
}

// Writes 32 bits of each element's key, followed by its position in the line. The first pass takes the low
// bits. The second, which only 64-bit elements need, takes the high ones in the order of the `earlier` keys.
KB_KERNEL void pack(INPUT(x), INPUT(earlier), OUTPUT(keys), kb_size size, kb_size length, int second, ORDER)
{
    const kb_size i = KB_GLOBAL_ID(0);
    if (i >= size) return;
    kb_size line = i;
    const kb_size position = TAKE(line, length);
    const kb_size from = second ? i - position + (kb_uint32)ELEMENTS(const kb_uint64, earlier)[i] : i;
    const kb_uint64 key = KEY(ELEMENTS(const WORD, x)[from]);
    ELEMENTS(kb_uint64, keys)[i] = (second ? key >> 32 : key) << 32 | (kb_uint64)position;
}

// Follows the positions in the sorted keys back to the elements, and writes those or their indices.
KB_KERNEL void unpack(
    INPUT(x), INPUT(earlier), INPUT(keys), OUTPUT(result), kb_size size, kb_size length, int second, int indices)
{
    const kb_size i = KB_GLOBAL_ID(0);
    if (i >= size) return;
    kb_size line = i;
    const kb_size start = i - TAKE(line, length);
    kb_size position = (kb_uint32)ELEMENTS(const kb_uint64, keys)[i];
    if (second) position = (kb_uint32)ELEMENTS(const kb_uint64, earlier)[start + position];
    if (indices) ELEMENTS(kb_int64, result)[i] = position;
    else ELEMENTS(WORD, result)[i] = ELEMENTS(const WORD, x)[start + position];
}

// NumPy orders complex numbers by which parts are NaN, then by the real part, and then by the imaginary one.
// These are the keys of the parts. The result is negative, zero or positive.
KB_FUNCTION int compare_complex(WORD a_re, WORD a_im, WORD b_re, WORD b_im)
{
    const int nans = 2 * ((a_re == ONES) - (b_re == ONES)) + (a_im == ONES) - (b_im == ONES);
    return nans ? nans : a_re != b_re ? (a_re < b_re ? -1 : 1) : (a_im > b_im) - (a_im < b_im);
}

// Finds how many elements of the table come before each value, which with `right` includes equal ones.
// If `found` is 0 or 1, that is written instead for a value which the table holds, and else its opposite.
// An element has `parts` words, which is 2 for a complex number.
KB_KERNEL void search(
    INPUT(table), INPUT(values), OUTPUT(result),
    kb_size size, kb_size length, int parts, int right, int found, ORDER)
{
    const kb_size i = KB_GLOBAL_ID(0);
    if (i >= size) return;
    KB_GLOBAL const WORD* table = ELEMENTS(const WORD, table);
    KB_GLOBAL const WORD* value = ELEMENTS(const WORD, values) + i * parts;
    const WORD key = KEY(value[0]), last_key = KEY(value[parts - 1]);
    kb_size place = 0;
    bool met = false;
    for (kb_size most = length; place < most;) {
        const kb_size middle = (place + most) >> 1;
        const WORD other = KEY(table[middle * parts]);
        const int sign = parts == 1 ? (other > key) - (other < key)
                                    : compare_complex(other, KEY(table[2 * middle + 1]), key, last_key);
        met = met || sign == 0;
        if (sign < right) place = middle + 1;
        else most = middle;
    }
    const bool is_nan = infinity && (key == ONES || last_key == ONES);
    if (found < 0) ELEMENTS(kb_int64, result)[i] = place;
    else ELEMENTS(kb_uint8, result)[i] = (kb_uint8)(met && !is_nan ? found : 1 - found);
}
