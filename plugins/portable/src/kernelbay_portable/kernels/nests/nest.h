// What the generated kernels of fused_loops share. A nest without reductions counts each point as a row.
//
// A row is cut into `parts` of `span` points. If there is one part, a single launch makes every sweep and
// writes the results, and its `stage` is -1. Otherwise launch k joins the parts that the sweeps before k have
// saved, makes sweep k, and saves its own parts. Launch SWEEPS writes the results.
// A launch works on `spread` parts of each row, which is 1 if it only has to join them.

#if NARROW
typedef kb_int32 Index;
#define QUOTIENT(a, b) ((Index)((kb_uint32)(a) / (kb_uint32)(b)))
#else
typedef kb_int64 Index;
#define QUOTIENT(a, b) ((a) / (b))
#endif

#define PARTS Index row_length, Index span, Index parts, Index spread, int stage
#define SAVED(type, field) ((KB_GLOBAL type*)(scratch_base + scratch_offset + (kb_size)rows * parts * 16 * field))
#define DOES(sweep) (stage < 0 || stage == sweep)
#define WRITES_ROW (DOES(SWEEPS) && part == 0)

// A thread is the `member` of a `team`, which shares the points from `first` to `last`. Only RUN values are
// added one after another, as more would let a sum drift.
#define RUN 16
#define END_OF(sweep) (DOES(sweep) ? last : first)
#define FOR_EACH_RUN(sweep) for (Index start = first + member; start < END_OF(sweep); start += RUN * team)
#define FOR_EACH_POINT \
    for (Index point = start, stop = last - start < RUN * team ? last : start + RUN * team; point < stop; point += team)
#define FOR_EACH_PART(sweep) for (Index other = member; other < (stage > sweep ? parts : 0); other += team)
#define FOR_EACH_RESULT for (Index point = first + member; point < END_OF(SWEEPS); point += team)
