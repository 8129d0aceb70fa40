// One value for each element from the others in its row, and the exact sums of duplicates.

#if WIDE != INT64
// A step of the softmax, with each number's cell in `per_row`. `out` may be `values`.
KERNEL spread(
    ARRAY(out), ARRAY(values), ARRAY(per_row), ARRAY(others), ARRAY(offsets), i64 rows, i64 total,
    i64 width, i64 step
) {
    OPEN(out); OPEN(values); OPEN(per_row); OPEN(others); OPEN(offsets);
    FOR_EACH(i, total * width) {
        const i64 e = quotient(i, width), row = lesser(row_of(offsets, rows, e), rows - 1);
        const i64 at = (row - e) * width + i;
        const wide x = ITEMS(wide, values)[i], cell = ITEMS(wide, per_row)[at];
        ITEMS(wide, out)[i] = step == EXPONENTIATE ? exp(x - cell)
                            : step == DIVIDE       ? x / cell
                            : step == LOGARITHM    ? (x - cell) - log(ITEMS(wide, others)[at])
                                                   : ITEMS(wide, others)[i] * (x - cell);
    }
}
#endif

// Running sums go by tiles of `along` elements, `across` numbers of each, one to a group. The sums
// that leave the tiles are the elements of the next level, whose offsets are those `>> shift`.
// Only the first level, of `whole` elements, runs `backward`.
FUNCTION i64 start_of(array offsets, i64 rows, i64 whole, i64 shift, i64 backward, i64 e) {
    const i64 last = lesser(((e + 1) << shift) - 1, whole - 1);
    const i64 row = lesser(row_of(offsets, rows, backward ? whole - 1 - last : last), rows - 1);
    const span s = span_of(offsets, row, whole);
    return (backward ? whole - s.stop : s.start) >> shift;
}

// A first launch, with no `out`, writes each tile's last sum. The second reads their running sums.
KERNEL scan(
    ARRAY(out), ARRAY(values), ARRAY(tails), ARRAY(offsets), i64 rows, i64 whole, i64 shift,
    i64 backward, i64 count, i64 width, i64 across
) {
    OPEN(out); OPEN(values); OPEN(tails); OPEN(offsets);
    SHARED wide shared[GROUP];
    const int along = (int)quotient(GROUP, across), y = (int)quotient(LOCAL_ID, across);
    const i64 passes = quotient(width + across - 1, across), tile = quotient(GROUP_ID, passes);
    const i64 e = tile * along + y, column = (GROUP_ID - tile * passes) * across + LOCAL_ID - y * across;
    const bool active = e < count && column < width;
    const i64 i = (backward && !shift ? count - 1 - e : e) * width + column;
    const i64 start = active ? start_of(offsets, rows, whole, shift, backward, e) : e;
    wide sum = active ? number_at(values, i) : 0;
    for (int step = 1; step < along; step <<= 1) {
        shared[LOCAL_ID] = sum;
        BARRIER();
        if (y >= step && e - step >= start) sum += shared[LOCAL_ID - step * across];
        BARRIER();
    }
    if (active && out.type != ABSENT) {
        if (tile > 0 && start < tile * along) sum += ITEMS(wide, tails)[(tile - 1) * width + column];
        set_number(out, i, sum);
    } else if (active && (y == along - 1 || e == count - 1)) {
        ITEMS(wide, tails)[tile * width + column] = sum;
    }
}

// Floats carry each addition's rounding error. Integers are added in 128 bits, and the status is
// `rows - row` for the first whose sum is not within `least` and `most`.
KERNEL exact_sum(
    ARRAY(statuses), ARRAY(out), ARRAY(values), ARRAY(offsets), i64 rows, i64 total, i64 width,
    i64 least, i64 most
) {
    OPEN(statuses); OPEN(out); OPEN(values); OPEN(offsets);
    i64 status = 0;
    FOR_EACH(i, rows * width) {
        const i64 row = quotient(i, width), column = i - row * width;
        const span s = span_of(offsets, row, total);
#if WIDE == INT64
        u64 low = 0;
        i64 high = 0;
        for (i64 e = s.start; e < s.stop; e++) {
            const u64 term = number_at(values, e * width + column);
            low += term;
            high += (low < term) - (least < 0 && (i64)term < 0);
        }
        const bool fits = high == 0 ? low <= (u64)most : high == -1 && (i64)low < 0 && (i64)low >= least;
        if (!fits && values.type != BOOL) status = greater(status, rows - row);
        set_number(out, i, values.type == BOOL ? low != 0 : low);
#else
        wide running = s.stop > s.start ? -(wide)0 : 0, lost = 0;
        for (i64 e = s.start; e < s.stop; e++) {
            const wide term = number_at(values, e * width + column), rounded = running + term;
            const wide taken = rounded - running;
            lost += (running - (rounded - taken)) + (term - taken);
            running = rounded;
        }
        set_number(out, i, lost < 0 || lost > 0 ? running + lost : running);  // NaN once infinite
#endif
    }
    SHARED i64 shared[GROUP];
    report(statuses, shared, status);
}
