// A loop nest, for GPUs. The argument `one` is 1, and `_rounded` in nests/code.py says what it is for.

#if HAS_ROWS
// The members of a team are `spacing` threads apart, and the threads between them have the next rows. So
// neighbouring threads read neighbouring elements, whether a row runs along memory or across it.
// A thread beyond the last row gets that row and no points, as it must still reach the barriers.
#define SCHEDULE Index rows, PARTS, int team, int spacing, float one
#define PLACE_THREAD \
    const int thread = (int)KB_LOCAL_ID(0), member = thread / spacing % team; \
    const Index group = QUOTIENT((Index)KB_GROUP_ID(0), spread), part = (Index)KB_GROUP_ID(0) - group * spread; \
    const Index own = group * ((int)KB_LOCAL_SIZE(0) / team) + thread / (spacing * team) * spacing + thread % spacing; \
    const Index row = own < rows ? own : rows - 1, first = part * span; \
    const Index last = own >= rows ? first : row_length - first < span ? row_length : first + span; \
    const bool leads = own < rows && member == 0;
#define FOR_EACH_LEVEL for (int reach = team / 2; reach > 0; reach /= 2)
#else
#define SCHEDULE Index rows, float one
#define PLACE_THREAD \
    const Index row = (Index)KB_GLOBAL_ID(0); \
    if (row >= rows) return;
#endif
