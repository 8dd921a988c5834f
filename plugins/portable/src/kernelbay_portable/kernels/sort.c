// Sorts lines of `length` unsigned 64-bit keys. One of the first two kernels sorts each line's `runs` runs of
// `run` keys, a power of two, and may write where it reads. The third then merges them.

// A block sorts all the runs that fit in its tile with one bitonic network, so short lines share a block.
KB_KERNEL void kb_sort_tiles(INPUT(keys), OUTPUT(sorted), kb_size lines, kb_size length, kb_size runs, int run)
{
    KB_SHARED kb_uint64 tile[TILE];
    const int thread = (int)KB_LOCAL_ID(0), threads = (int)KB_LOCAL_SIZE(0);
    const kb_size first = KB_GROUP_ID(0) * TILE;

    for (int k = thread; k < TILE; k += threads) {
        kb_size line = first + k;
        const kb_size position = TAKE(line, runs * run);
        const bool present = line < lines && position < length;
        tile[k] = present ? ELEMENTS(const kb_uint64, keys)[line * length + position] : ~(kb_uint64)0;
    }
    KB_BARRIER();
    for (int width = 2; width <= run; width *= 2) {
        for (int gap = width / 2; gap > 0; gap /= 2) {
            for (int pair = thread; pair < TILE / 2; pair += threads) {
                const int low = 2 * pair - (pair & (gap - 1));
                const kb_uint64 a = tile[low], b = tile[low + gap];
                if ((a > b) == ((low & width & (run - 1)) == 0)) {
                    tile[low] = b;
                    tile[low + gap] = a;
                }
            }
            KB_BARRIER();
        }
    }
    for (int k = thread; k < TILE; k += threads) {
        kb_size line = first + k;
        const kb_size position = TAKE(line, runs * run);
        if (line < lines && position < length) ELEMENTS(kb_uint64, sorted)[line * length + position] = tile[k];
    }
}

// A thread sorts one short run, by sinking each key through those before it without a branch.
KB_KERNEL void kb_sort_runs(INPUT(keys), OUTPUT(sorted), kb_size lines, kb_size length, kb_size runs, int run)
{
    kb_size line = KB_GLOBAL_ID(0);
    const kb_size position = TAKE(line, runs) * run;
    if (line >= lines) return;
    KB_GLOBAL const kb_uint64* keys = ELEMENTS(const kb_uint64, keys) + (line * length + position);
    KB_GLOBAL kb_uint64* sorted = ELEMENTS(kb_uint64, sorted) + (line * length + position);
    const int count = (int)least(run, length - position);
    for (int next = 0; next < count; next++) {
        kb_uint64 key = keys[next];
        for (int k = next; k > 0; k--) {
            const kb_uint64 other = sorted[k - 1];
            sorted[k] = other > key ? other : key;
            key = other > key ? key : other;
        }
        sorted[0] = key;
    }
}

// Merges pairs of runs of `width` keys. Each line has `threads` threads. A thread finds by bisection how many
// keys of each run come before its `items` results, and merges from there.
KB_KERNEL void kb_sort_merge(
    INPUT(keys), OUTPUT(merged), kb_size lines, kb_size length, kb_size threads, kb_size items, kb_size width)
{
    kb_size line = KB_GLOBAL_ID(0);
    const kb_size first = TAKE(line, threads) * items;
    if (line >= lines) return;
    KB_GLOBAL const kb_uint64* KB_RESTRICT keys = ELEMENTS(const kb_uint64, keys) + line * length;
    KB_GLOBAL kb_uint64* KB_RESTRICT merged = ELEMENTS(kb_uint64, merged) + line * length;
    const kb_size start = first & ~(2 * width - 1);
    const kb_size middle = least(start + width, length), end = least(middle + width, length);

    // Whatever `left` is, the other run is at `middle + first - left`.
    kb_size left = first - least(first - start, end - middle), most = least(first, middle);
    while (left < most) {
        const kb_size probe = (left + most) / 2;
        if (keys[probe] <= keys[middle + first - probe - 1]) left = probe + 1;
        else most = probe;
    }
    const kb_size stop = least(first + items, end);
    kb_size right = middle + first - left, k = first;
    for (; k < stop && left < middle && right < end; k++) {
        const kb_uint64 a = keys[left], b = keys[right];
        merged[k] = a <= b ? a : b;
        left += a <= b;
        right += a > b;
    }
    for (kb_size rest = left < middle ? left : right; k < stop; k++) merged[k] = keys[rest++];
}
