// One value for each row, by OP: and the dot products that are a weighted sum's gradient.
//
// A thread holds LANES neighbouring numbers. If that is more than one, every array of values is
// aligned to as many, and they belong to one head.

#define BLOCK 64  // terms that are added one after another, before they join the total

typedef struct ALIGNED(sizeof(wide) * LANES) { wide lanes[LANES]; } pack;
typedef struct ALIGNED(2 * LANES) { u16 lanes[LANES]; } halves;

// Element `e` is `values[e]`, or `values[ids[e]]`. `primitives/reductions.py` describes a gate.
typedef struct {
    array values, weights, offsets, ids, scales, looked_up, per_row;
    i64 rows, total, limit, width, heads, depth, gate_by_row;
} terms;

#define TERMS                                                                              \
    ARRAY(values), ARRAY(weights), ARRAY(offsets), ARRAY(ids), ARRAY(scales),              \
    ARRAY(looked_up), ARRAY(per_row), i64 rows, i64 total, i64 limit, i64 heads, i64 depth, \
    i64 gate_by_row
#define OPEN_TERMS(t)                                                                       \
    OPEN(values); OPEN(weights); OPEN(offsets); OPEN(ids); OPEN(scales); OPEN(looked_up);   \
    OPEN(per_row);                                                                          \
    const terms t = {values, weights, offsets, ids, scales, looked_up, per_row,             \
                     rows, total, limit, heads * depth, heads, depth, gate_by_row}

FUNCTION pack pack_at(array a, i64 i) {
    pack p;
#if LANES == 1
    p.lanes[0] = number_at(a, i);
#else
    if (a.type == WIDE) return ITEMS(pack, a)[i / LANES];
    const halves h = ITEMS(halves, a)[i / LANES];
    for (int j = 0; j < LANES; j++)
        p.lanes[j] = a.type == FLOAT16 ? float_of_half(h.lanes[j]) : float_of_bits((u32)h.lanes[j] << 16);
#endif
    return p;
}

// An element's lanes from `column` on, times `factors`, and 0 where the gate is shut.
FUNCTION pack term_at(const terms *t, i64 row, i64 e, i64 head, i64 column, pack factors) {
    const i64 source = t->ids.type == ABSENT ? e : within(index_at(t->ids, e), 0, t->limit - 1);
    pack p = pack_at(t->values, source * t->width + column);
    for (int j = 0; j < LANES; j++) p.lanes[j] *= factors.lanes[j];
    if (t->scales.type != ABSENT) {
        const wide scale = number_at(t->scales, e * t->heads + head);
        const pack theirs = pack_at(t->looked_up, source * t->width + column);
        const pack own = pack_at(t->per_row, row * t->width + column);
        for (int j = 0; j < LANES; j++) {
            const wide product = scale * (t->gate_by_row ? own.lanes[j] : theirs.lanes[j]);
            const wide best = t->gate_by_row ? theirs.lanes[j] : own.lanes[j];
            if (product != best && product == product) p.lanes[j] = 0;
        }
    }
    return p;
}

// A result so far. `place` is the element of an extreme's first lane, or -1 before any.
typedef struct {
    pack numbers;
    i64 place;
} part;

FUNCTION part nothing(void) {
    part p;
    for (int j = 0; j < LANES; j++) p.numbers.lanes[j] = 0;
    p.place = -1;
    return p;
}

FUNCTION bool beats(const terms *t, wide a, wide b) {
#if WIDE == INT64
    const u64 sign = t->values.type == UINT64 ? 0 : (u64)LEAST;
    return OP == MAX ? (a ^ sign) > (b ^ sign) : (a ^ sign) < (b ^ sign);
#else
    return (OP == MAX ? a > b : a < b) || (a != a && b == b);
#endif
}

FUNCTION part combined(const terms *t, part a, part b) {
#if OP == SUM
    for (int j = 0; j < LANES; j++) a.numbers.lanes[j] += b.numbers.lanes[j];
#else
    if (a.place < 0 || b.place < 0) return a.place < 0 ? b : a;
    const wide mine = a.numbers.lanes[0], other = b.numbers.lanes[0];
    if (beats(t, other, mine) || (!beats(t, mine, other) && b.place < a.place)) a.place = b.place;
    for (int j = 0; j < LANES; j++)
        if (beats(t, b.numbers.lanes[j], a.numbers.lanes[j])) a.numbers.lanes[j] = b.numbers.lanes[j];
#endif
    return a;
}

// Every `step`-th element of `start:stop`.
FUNCTION part over(const terms *t, i64 row, i64 start, i64 stop, i64 step, i64 column) {
    const i64 head = quotient(column, t->depth);
    part whole = nothing();
    for (i64 low = start; low < stop; low += step * BLOCK) {
        part block = nothing();
        for (i64 e = low; e < lesser(stop, low + step * BLOCK); e += step) {
            const wide weight = t->weights.type == ABSENT ? 1 : ITEMS(wide, t->weights)[e * t->heads + head];
            part term;
            for (int j = 0; j < LANES; j++) term.numbers.lanes[j] = weight;
            term.numbers = term_at(t, row, e, head, column, term.numbers);
            term.place = e;
            block = combined(t, block, term);
        }
        whole = combined(t, whole, block);
    }
    return whole;
}

// A team of `across * along` threads takes `across` packs of one row, `along` elements at a time.
//
// So that no team stalls the rest, a row of more than `piece` elements is cut at each multiple of
// that. A first launch, with no `out`, has a team for each cut, and leaves what follows the cut in
// `parts`. With `positions`, the result is where in its row the extreme is.
KERNEL reduce(ARRAY(out), ARRAY(parts), TERMS, i64 piece, i64 across, i64 along, i64 positions) {
    OPEN(out); OPEN(parts); OPEN_TERMS(t);
    SHARED part shared[GROUP];
    const i64 packs = t.width / LANES, passes = quotient(packs + across - 1, across);
    const i64 team = quotient(GLOBAL_ID, across * along), job = quotient(team, passes);
    const int x = LOCAL_ID & (int)(across - 1), y = (int)(quotient(LOCAL_ID, across) & (along - 1));
    const i64 own = (team - job * passes) * across + x, column = own * LANES;
    const bool is_cut = out.type == ABSENT;
    const i64 row = !is_cut ? job : job * piece < total ? row_of(offsets, rows, job * piece) : rows;
    bool active = row < rows && own < packs;
    span s = {0, 0};
    if (active) s = span_of(offsets, row, total);
    const bool is_long = s.stop - s.start > piece;
    active = active && (!is_cut || (is_long && s.start < job * piece));
    part result = nothing();
    if (active) {
        const i64 first = is_cut ? job * piece : s.start, next = is_long ? first / piece + 1 : 0;
        result = over(&t, row, first + y, is_long ? lesser(s.stop, next * piece) : s.stop, along, column);
        for (i64 low = next + y; is_long && !is_cut && low * piece < s.stop; low += along * BLOCK) {
            part block = nothing();
            for (i64 cut = low; cut < low + along * BLOCK && cut * piece < s.stop; cut += along)
                block = combined(&t, block, ITEMS(part, parts)[cut * packs + own]);
            result = combined(&t, result, block);
        }
    }
    shared[LOCAL_ID] = result;
    for (int step = (int)along >> 1; step > 0; step >>= 1) {
        BARRIER();
        if (y < step) shared[LOCAL_ID] = combined(&t, shared[LOCAL_ID], shared[LOCAL_ID + step * across]);
    }
    if (active && y == 0) {
        result = shared[LOCAL_ID];
        const i64 i = row * t.width + column;
        if (is_cut) ITEMS(part, parts)[job * packs + own] = result;
        else if (positions) ITEMS(i64, out)[i] = result.place < 0 ? -1 : result.place - s.start;
        else if (LANES == 1) set_number(out, i, result.numbers.lanes[0]);
        else ITEMS(pack, out)[i / LANES] = result.numbers;
    }
}

#if OP == SUM
// A team of `across` threads takes one head of one element, and its row's cell in `others`.
KERNEL dots(ARRAY(out), ARRAY(others), TERMS, i64 across) {
    OPEN(out); OPEN(others); OPEN_TERMS(t);
    SHARED wide shared[GROUP];
    const i64 team = quotient(GLOBAL_ID, across), e = quotient(team, heads), head = team - e * heads;
    const int x = LOCAL_ID & (int)(across - 1);
    const i64 row = e < total ? row_of(offsets, rows, e) : rows, step = across * LANES;
    wide whole = 0;
    for (i64 low = x * LANES; row < rows && low < depth; low += step * BLOCK) {
        wide block = 0;
        for (i64 k = low; k < lesser(depth, low + step * BLOCK); k += step) {
            const i64 column = head * depth + k;
            const pack p = term_at(&t, row, e, head, column, pack_at(others, row * t.width + column));
            for (int j = 0; j < LANES; j++) block += p.lanes[j];
        }
        whole += block;
    }
    shared[LOCAL_ID] = whole;
    for (int reach = (int)across >> 1; reach > 0; reach >>= 1) {
        BARRIER();
        if (x < reach) shared[LOCAL_ID] += shared[LOCAL_ID + reach];
    }
    if (e < total && x == 0) ITEMS(wide, out)[team] = shared[LOCAL_ID];
}
#endif
