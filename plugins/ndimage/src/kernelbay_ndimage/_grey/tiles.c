// Grey morphology, a tile at a time: `load` copies a tile with its margins, `join` or `add_heights` takes
// extremes at fixed offsets in it, and `store` copies the results out. tiles.py describes the layout.
// A thread takes RUN neighbouring elements: one on a GPU, and enough for a vector loop on a CPU.
// AXES(X) applies X to each axis but the last, the fastest first.
//
// If KEYS is 1, T is unsigned and the tile holds the `Keys` of recipes.py, which are floats' if FLOATS is 1.

#define TOP ((T)((T)1 << (8 * sizeof(T) - 1)))

KB_FUNCTION T encode(T bits, T flip, T ceiling)
{
#if !KEYS
    return bits;
#elif FLOATS
    const T key = bits ^ (bits < TOP ? TOP : ~(T)0) ^ flip;
    return key > ceiling ? (T)0 : key;
#else
    return (T)((bits < ceiling ? bits : ceiling) ^ flip);
#endif
}

#define LOAD_PARAMETERS(axis) \
    , kb_size length_##axis, kb_size start_##axis, kb_size padded_##axis, int mode_##axis

#define FIND_SOURCE(axis) { \
    const kb_size index = border_index(start_##axis + TAKE(rest, padded_##axis), length_##axis, mode_##axis); \
    inside = inside && index >= 0; \
    found += index * stride; \
    stride *= length_##axis; \
}

// The last axis has `width` elements, of which neighbours are `depth` apart. The tile starts at `left`.
KB_KERNEL void load(INPUT(image), OUTPUT(tile), T_SCALAR flip, T_SCALAR ceiling, T_SCALAR cval, kb_size rows,
                    kb_size width, kb_size left, kb_size pitch, int mode, kb_size depth AXES(LOAD_PARAMETERS))
{
    kb_size rest = KB_GLOBAL_ID(0);
    const kb_size first = TAKE(rest, (pitch + RUN - 1) / RUN) * RUN, last = least(first + RUN, pitch);
    if (rest >= rows) return;
    KB_GLOBAL T* KB_RESTRICT row = ELEMENTS(T, tile) + rest * pitch;
    KB_GLOBAL const T* KB_RESTRICT image = ELEMENTS(const T, image);
    kb_size found = 0, stride = width;
    int inside = 1;
    AXES(FIND_SOURCE)

    // The elements from `low` up to `high` lie within the image.
    const kb_size low = !inside ? last : -left < first ? first : least(-left, last);
    const kb_size high = width - left < low ? low : least(width - left, last);
    for (kb_size x = low; x < high; x++) row[x] = encode(image[found + left + x], (T)flip, (T)ceiling);
    for (kb_size margin = first; margin < last - (high - low); margin++) {
        const kb_size x = margin < low ? margin : margin + high - low;
        kb_size column = left + x, part = 0, length = width;
        if (depth > 1) {
            part = (column - column / depth * depth + depth) % depth;  // column may be negative
            column = (column - part) / depth;
            length = width / depth;
        }
        column = inside ? border_index(column, length, mode) : -1;
        row[x] = encode(column < 0 ? (T)cval : image[found + column * depth + part], (T)flip, (T)ceiling);
    }
}

#if KEYS

KB_FUNCTION T lesser(T a, T b) { return a < b ? a : b; }

KB_KERNEL void join(INPUT(first), INPUT(second), OUTPUT(target), kb_size count,
                    kb_size a0, kb_size a1, kb_size a2, kb_size a3, kb_size b0, kb_size b1, kb_size b2, kb_size b3)
{
    KB_GLOBAL const T* KB_RESTRICT a = ELEMENTS(const T, first);
    KB_GLOBAL const T* KB_RESTRICT b = ELEMENTS(const T, second);
    KB_GLOBAL T* KB_RESTRICT target = ELEMENTS(T, target);
    const kb_size start = KB_GLOBAL_ID(0) * RUN, end = least(start + RUN, count);
    for (kb_size i = start; i < end; i++) {
        target[i] = lesser(lesser(lesser(a[i + a0], a[i + a1]), lesser(a[i + a2], a[i + a3])),
                           lesser(lesser(b[i + b0], b[i + b1]), lesser(b[i + b2], b[i + b3])));
    }
}

#define STORE_EXTRAS T_SCALAR flip, T_SCALAR ceiling
#if FLOATS
#define STORED(at) decode(partial[at], (T)flip, (T)ceiling)
KB_FUNCTION T decode(T key, T flip, T ceiling)
{
    const T bits = key ^ flip, infinity = ceiling ^ TOP;
    return key < ~ceiling ? infinity | infinity >> 1 : bits ^ (bits < TOP ? ~(T)0 : TOP);  // a quiet NaN
}
#else
#define STORED(at) (T)(partial[at] ^ (T)flip)
#endif

#else

// A NaN wins. Integers are added as the unsigned U, so that they wrap around.
KB_FUNCTION T better(T best, T value, T height, int dilates)
{
    const T total = (T)((U)value + (U)height);
    return (dilates ? total > best : total < best) || total != total ? total : best;
}

#define HEIGHT_PARAMETERS(k) , kb_size offset_##k, T_SCALAR height_##k
#define ADD_HEIGHT(k) best = better(best, tile[i + offset_##k], (T)height_##k, dilates);
#define EIGHT(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)

// Brings eight more neighbours into `partial`, which counts as `worst` if this launch `starts`.
KB_KERNEL void add_heights(INPUT(tile), OUTPUT(partial), kb_size count, int dilates, int starts, T_SCALAR worst
                           EIGHT(HEIGHT_PARAMETERS))
{
    KB_GLOBAL const T* KB_RESTRICT tile = ELEMENTS(const T, tile);
    KB_GLOBAL T* KB_RESTRICT partial = ELEMENTS(T, partial);
    const kb_size start = KB_GLOBAL_ID(0) * RUN, end = least(start + RUN, count);
    for (kb_size i = start; i < end; i++) {
        T best = starts ? (T)worst : partial[i];
        EIGHT(ADD_HEIGHT)
        partial[i] = best;
    }
}

#if T_IS_FLOAT
#define STORE_EXTRAS int dilates
#define STORED(at) partial[at]
#elif R_IS_FLOAT
#define STORE_EXTRAS int dilates, int alone, kb_size offset, double height
#define STORED(at) unwrapped(tile[at + offset] + height, partial[at], dilates, alone)
KB_FUNCTION double unwrapped(double total, double others, int dilates, int alone)
{
    return alone || (total > others) == dilates ? total : others;
}
#else
// This is `FirstHeight` of recipes.py, in the 64-bit integer W.
#define STORE_EXTRAS int dilates, int alone, kb_size offset, kb_size whole, int has_fraction
#define STORED(at) with_first(tile[at + offset], partial[at], dilates, alone, whole, has_fraction)
KB_FUNCTION T with_first(W first, W others, int dilates, int alone, kb_size whole, int has_fraction)
{
    W total = (W)((kb_uint64)first + (kb_uint64)whole);
    int wrapped = (total < first) != (whole < 0);
    if (has_fraction && (wrapped ? whole < 0 : total < 1 && total != 0)) {
        total = (W)((kb_uint64)total + 1);
        wrapped = wrapped && total != 0;
    }
    const int wins = wrapped ? (whole < 0) != dilates : (total > others) == dilates;
    return (T)(wins || alone ? total : others);
}
#endif

#endif

#define STORE_PARAMETERS(axis) , kb_size count_##axis, kb_size to_##axis, kb_size from_##axis

#define FIND_TARGET(axis) { \
    const kb_size index = TAKE(rest, count_##axis); \
    to += index * to_##axis; \
    from += index * from_##axis; \
}

// The tile gives `rows` rows of `width` results, of which the first goes to the element `corner`.
KB_KERNEL void store(INPUT(partial), INPUT(tile), OUTPUT(result), STORE_EXTRAS, kb_size rows, kb_size width,
                     kb_size corner AXES(STORE_PARAMETERS))
{
    kb_size rest = KB_GLOBAL_ID(0);
    const kb_size first = TAKE(rest, (width + RUN - 1) / RUN) * RUN, last = least(first + RUN, width);
    if (rest >= rows) return;
    KB_GLOBAL const T* KB_RESTRICT partial = ELEMENTS(const T, partial);
#if !KEYS && !T_IS_FLOAT
    KB_GLOBAL const T* KB_RESTRICT tile = ELEMENTS(const T, tile);
#endif
    KB_GLOBAL R* KB_RESTRICT result = ELEMENTS(R, result);
    kb_size to = corner, from = 0;
    AXES(FIND_TARGET)
    for (kb_size x = first; x < last; x++) result[to + x] = STORED(from + x);
}
