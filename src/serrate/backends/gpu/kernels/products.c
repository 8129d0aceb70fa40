// The values of a sparse product, or of its gradients, with a thread for each entry of the result.
// `primitives/products.py` describes the arrays. `first` and `second` are the other two's values.

#define STRUCTURE                                                                             \
    ARRAY(out), ARRAY(first), ARRAY(second), ARRAY(left_offsets), ARRAY(starts), ARRAY(stops), \
    ARRAY(right_columns), ARRAY(offsets), ARRAY(columns), i64 rows, i64 lefts, i64 rights, i64 total
#define OPEN_STRUCTURE                                                                 \
    OPEN(out); OPEN(first); OPEN(second); OPEN(left_offsets); OPEN(starts); OPEN(stops); \
    OPEN(right_columns); OPEN(offsets); OPEN(columns)

// The entry in a span of rising columns that has `column`, or -1.
FUNCTION i64 entry_in(array columns, span s, i64 column) {
    i64 low = s.start, high = s.stop;
    while (low < high) {
        const i64 middle = (low + high) >> 1;
        if (index_at(columns, middle) < column) low = middle + 1;
        else high = middle;
    }
    return low < s.stop && index_at(columns, low) == column ? low : -1;
}

// The right's entries that the left's entry `e` meets.
FUNCTION span met_by(array starts, array stops, i64 e, i64 rights) {
    span s;
    s.start = within(index_at(starts, e), 0, rights);
    s.stop = within(index_at(stops, e), s.start, rights);
    return s;
}

FUNCTION span product_row(array left_offsets, array offsets, i64 rows, i64 total, i64 e) {
    return span_of(offsets, lesser(row_of(left_offsets, rows, e), rows - 1), total);
}

// The last of a span of rising starts that is at most `f`, or the one before the span.
FUNCTION i64 last_up_to(array starts, span s, i64 f) {
    while (s.start < s.stop) {
        const i64 middle = (s.start + s.stop) >> 1;
        if (index_at(starts, middle) <= f) s.start = middle + 1;
        else s.stop = middle;
    }
    return s.start - 1;
}

// `order` and `groups` are the right's entries by column. It walks whichever is shorter, the left's
// row or the right's column, and searches the other.
KERNEL of_product(STRUCTURE, ARRAY(order), ARRAY(groups), i64 width) {
    OPEN_STRUCTURE; OPEN(order); OPEN(groups);
    FOR_EACH(k, total) {
        const i64 own = within(index_at(columns, k), 0, width - 1);
        const span row = span_of(left_offsets, lesser(row_of(offsets, rows, k), rows - 1), lefts);
        const span column = span_of(groups, own, rights);
        const bool by_row = row.stop - row.start <= column.stop - column.start;
        wide sum = 0;
        for (i64 i = by_row ? row.start : column.start; i < (by_row ? row.stop : column.stop); i++) {
            const i64 f = by_row ? entry_in(right_columns, met_by(starts, stops, i, rights), own)
                                 : within(index_at(order, i), 0, rights - 1);
            const i64 e = by_row ? i : last_up_to(starts, row, f);
            if (f >= 0 && e >= row.start && f < index_at(stops, e))
                sum += number_at(first, e) * number_at(second, f);
        }
        set_number(out, k, sum);
    }
}

KERNEL of_left(STRUCTURE) {
    OPEN_STRUCTURE;
    FOR_EACH(e, lefts) {
        const span s = met_by(starts, stops, e, rights);
        const span row = product_row(left_offsets, offsets, rows, total, e);
        wide sum = 0;
        for (i64 f = s.start; f < s.stop; f++) {
            const i64 k = entry_in(columns, row, index_at(right_columns, f));
            if (k >= 0) sum += number_at(first, f) * number_at(second, k);
        }
        set_number(out, e, sum);
    }
}

// `order` and `groups` are the left's entries by their start, without those that meet nothing. So
// the last of them that starts at or before an entry of the right is in the group that may meet it.
KERNEL of_right(STRUCTURE, ARRAY(order), ARRAY(groups)) {
    OPEN_STRUCTURE; OPEN(order); OPEN(groups);
    FOR_EACH(f, rights) {
        wide sum = 0;
        const i64 last = within(index_at(groups, f + 1), 0, lefts) - 1;
        const i64 start = last < 0 ? 0 : index_at(starts, within(index_at(order, last), 0, lefts - 1));
        for (i64 i = span_of(groups, within(start, 0, f), lefts).start; i <= last; i++) {
            const i64 e = within(index_at(order, i), 0, lefts - 1);
            if (f >= index_at(stops, e)) break;
            const span row = product_row(left_offsets, offsets, rows, total, e);
            const i64 k = entry_in(columns, row, index_at(right_columns, f));
            if (k >= 0) sum += number_at(first, e) * number_at(second, k);
        }
        set_number(out, f, sum);
    }
}
