// A loop nest, for CPUs. A thread takes `share` tasks. A task is a row, with the lanes of a batch along it,
// or else up to BATCH neighbouring rows, with a lane for each. A batch has `count` lanes.

#if HAS_ROWS
#define SCHEDULE Index rows, PARTS, Index tasks, Index share
#define PLACE_THREAD \
    const Index group = QUOTIENT((Index)KB_GLOBAL_ID(0), spread), part = (Index)KB_GLOBAL_ID(0) - group * spread; \
    const Index first = part * span, last = row_length - first < span ? row_length : first + span; \
    const int member = 0, team = 1;
#else
#define SCHEDULE Index rows, Index tasks, Index share
#define PLACE_THREAD const Index group = (Index)KB_GLOBAL_ID(0);
#endif

#define FOR_EACH_TASK for (Index task = group * share; task < least(tasks, (group + 1) * share); task++)
#define ROW_OF_TASK const Index row = task;
#define ROWS_OF_TASK(length) \
    const Index batches = (length + BATCH - 1) / BATCH, line = QUOTIENT(task, batches); \
    const Index skipped = (task - line * batches) * BATCH, row = line * length + skipped; \
    const int count = (int)least(BATCH, length - skipped);

// A batch along a row ends where the row's last axis does.
#define FOR_EACH_BATCH(sweep) for (Index point = first, taken; point < END_OF(sweep); point += taken)
#define COUNT_BATCH(left) \
    taken = (Index)least(least(BATCH, left), last - point); \
    const int count = (int)taken;

// No result overlaps an input. The loops that are left as they are would only take longer to compile.
#define AS_WRITTEN _Pragma("clang loop vectorize(disable) unroll(disable)")
#define FOR_EACH_LANE \
    _Pragma("clang loop vectorize(assume_safety) interleave_count(1) unroll(disable)") \
    for (int i = 0; i < count; i++)
#define ONE_BY_ONE(lanes) AS_WRITTEN for (int i = 0; i < lanes; i++)
#define FOR_EACH_VECTOR(lanes) AS_WRITTEN for (int i = 0; i < count; i += lanes)
#define FOR_EACH_IDLE_LANE(lanes) AS_WRITTEN for (int i = count; i % lanes; i++)

// Each state of a reduction along a row takes at most RUN values of a batch.
#define STATES 16
#define FOR_EACH_STATE \
    _Pragma("clang loop vectorize(assume_safety) vectorize_width(16) unroll(disable)") \
    for (int i = 0; i < STATES; i++)
#define FOR_EACH_PAIR \
    _Pragma("unroll") for (int reach = STATES / 2; reach > 0; reach /= 2) \
        _Pragma("unroll") for (int i = 0; i < reach; i++)
