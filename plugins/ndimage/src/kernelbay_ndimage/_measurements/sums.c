// Sums by label. A launch makes the moments of the axes `a` and `b`, which go in those columns unless they are 0.
// The first launch also makes the count, the sum and, if there are more than two columns, the last axis's moment.

#ifndef REAL

#define TERM kb_uint64
#define VALUE(at) ((kb_uint64)KEY(at) ^ (IMAGE_KIND == KIND_UINT64 ? TOP_BIT : 0))

KB_FUNCTION void add_to(KB_GLOBAL kb_uint32* words, kb_size cell, kb_uint64 term, int pass)
{
    const kb_uint32 low = (kb_uint32)term;
    const kb_uint32 carry = low ? (kb_uint32)(KB_ATOMIC_ADD(words[2 * cell], low) > ~low) : 0u;
    const kb_uint32 high = (kb_uint32)(term >> 32) + carry;
    if (high) KB_ATOMIC_ADD(words[2 * cell + 1], high);
}

#else

// Floats are added as 128-bit integers, whose sum has no order; see Demmel and Nguyen, "Fast reproducible
// floating-point summation" (2013). Pass 0 finds each cell's largest exponent, and pass 1 adds the terms with that
// one's last bit at bit GUARD. That leaves room for 2**31 of them, and cuts a term off 43 bits below any rounding.
// A cell has six words: the sum, the exponent, and a flag for each of +inf, -inf and NaN.

#define TERM REAL
#define GUARD 43
#define MOST_EXPONENT (2 * BIAS + 1)

#ifdef KB_BIT_CAST
KB_FUNCTION BITS bits_of(REAL real) { return KB_BIT_CAST(BITS, real); }
KB_FUNCTION REAL real_of(BITS bits) { return KB_BIT_CAST(REAL, bits); }
#else
typedef union { REAL real; BITS bits; } Pun;
KB_FUNCTION BITS bits_of(REAL real) { Pun pun; pun.real = real; return pun.bits; }
KB_FUNCTION REAL real_of(BITS bits) { Pun pun; pun.bits = bits; return pun.real; }
#endif

KB_FUNCTION REAL power_of_two(int biased) { return real_of((BITS)biased << FRACTION); }

KB_FUNCTION void add_to(KB_GLOBAL kb_uint32* words, kb_size cell, REAL term, int pass)
{
    const BITS bits = bits_of(term);
    const int negative = (int)(bits >> (8 * sizeof(BITS) - 1));
    const kb_uint32 stored = (kb_uint32)(bits >> FRACTION) & MOST_EXPONENT, exponent = stored ? stored : 1u;
    const kb_uint64 fraction = bits & (((BITS)1 << FRACTION) - 1);
    if (stored == MOST_EXPONENT) {
        if (pass == 0) KB_ATOMIC_OR(words[6 * cell + 5], fraction ? 4u : 1u << negative);
        return;
    }
    if (pass == 0) {
        KB_ATOMIC_MAX(words[6 * cell + 4], exponent);
        return;
    }
    const kb_uint64 digits = fraction | (kb_uint64)(stored != 0) << FRACTION;
    const int shift = GUARD - (int)(words[6 * cell + 4] - exponent);
    kb_uint64 low = shift >= 0 ? digits << shift : shift > -64 ? digits >> -shift : 0;
    kb_uint64 high = shift > 0 ? digits >> (64 - shift) : 0;
    if (negative) {
        high = ~high + (low == 0);
        low = 0 - low;
    }
    kb_uint32 carry = 0;
    for (int limb = 0; limb < 4; limb++) {
        const kb_uint32 part = (kb_uint32)((limb < 2 ? low : high) >> (32 * (limb & 1))) + carry;
        if (part) carry = (kb_uint32)(KB_ATOMIC_ADD(words[6 * cell + limb], part) > ~part);
    }
}

KB_KERNEL void round_sums(INPUT(cells), OUTPUT(table), kb_size count)
{
    const kb_size cell = KB_GLOBAL_ID(0);
    if (cell >= count) return;
    KB_GLOBAL const kb_uint32* words = ELEMENTS(const kb_uint32, cells) + 6 * cell;
    kb_uint64 low = words[0] | (kb_uint64)words[1] << 32, high = words[2] | (kb_uint64)words[3] << 32;
    const int negative = (int)(high >> 63);
    if (negative) {
        high = ~high + (low == 0);
        low = 0 - low;
    }
    // Scaling in two steps keeps both factors normal.
    const REAL scaled = ((REAL)high * power_of_two(BIAS + 64) + (REAL)low) * power_of_two(BIAS - FRACTION - GUARD);
    const REAL sum = (negative ? -scaled : scaled) * power_of_two((int)words[4]);
    const kb_uint32 flags = words[5];
    ELEMENTS(REAL, table)[cell] = !flags ? sum : flags == 1u ? INFINITY : flags == 2u ? -INFINITY : NAN;
}

#endif

KB_KERNEL void add_runs(GIVEN, INPUT(centres), OUTPUT(cells), PLAN, AXES, kb_size a, kb_size b, kb_size columns,
                        int is_first, int centred, int pass)
{
    FIND_SPAN
    KB_GLOBAL kb_uint32* words = ELEMENTS(kb_uint32, cells);
    const TERM along_a = a ? (TERM)coordinate(line, stride_a, length_a) : 0;
    const TERM along_b = b ? (TERM)coordinate(line, stride_b, length_b) : 0;
    FOR_EACH_RUN(
        const TERM centre = centred ? ELEMENTS(const TERM, centres)[row] : 0;
        TERM total = 0, moment = 0, place = (TERM)(begin - origin);
        for (kb_size at = begin; at < end; at++, place += 1) {
            const TERM value = VALUE(at);
            total += centred ? (value - centre) * (value - centre) : value;
            moment += value * place;
        }
        if (is_first) {
            add_to(words, row * columns, (TERM)(end - begin), pass);
            add_to(words, row * columns + 1, total, pass);
            if (columns > 2) add_to(words, row * columns + columns - 1, moment, pass);
        }
        if (a) add_to(words, row * columns + a, total * along_a, pass);
        if (b) add_to(words, row * columns + b, total * along_b, pass);
    )
}
