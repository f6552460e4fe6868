package eval

import (
	"bytes"
	"slices"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/limits"
	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/schema/value"
)

// place names a row, or the rows under the start of a key.
type place struct {
	table *catalog.Table
	key   string
}

func placeOf(t *catalog.Table, key []value.Value) place {
	return place{t, string(t.AppendID(make([]byte, 0, 64), key))}
}

// checkKey refuses a key that the planner has derived, and that no store takes.
func checkKey(t *catalog.Table, key []value.Value) error {
	size := 0
	for i, v := range key {
		if i == t.PartitionKey {
			size = 0
		}
		if size += len(v); size > limits.KeyBytes {
			return invalidColumn(t, i, "the key has %d bytes, and the limit is %d", size, limits.KeyBytes)
		}
		if size == 0 && i == 0 && t.PartitionKey == 1 {
			return invalidColumn(t, i, "it is the partition key, and cannot be empty")
		}
	}
	return nil
}

func samePartition(t *catalog.Table, a, b []value.Value) bool {
	return slices.EqualFunc(a[:t.PartitionKey], b[:t.PartitionKey], func(x, y value.Value) bool { return bytes.Equal(x, y) })
}

// order compares two primary keys of the span's partition, as the span sorts them.
func order(t *catalog.Table, span *participant.Span, a, b []value.Value) int {
	for i := t.PartitionKey; i < t.KeyLen(); i++ {
		if c := value.Compare(t.Columns[i].Type, a[i], b[i]); c != 0 {
			if t.Columns[i].Descending != span.Reverse {
				return -c
			}
			return c
		}
	}
	return 0
}

// selects reports whether a span holds the row of its partition that has this key.
func selects(t *catalog.Table, span *participant.Span, key []value.Value) bool {
	next := len(span.Key)
	for i := t.PartitionKey; i < next; i++ {
		if value.Compare(t.Columns[i].Type, key[i], span.Key[i]) != 0 {
			return false
		}
	}
	within := func(bound *participant.Bound, side int) bool {
		if bound == nil {
			return true
		}
		c := side * value.Compare(t.Columns[next].Type, key[next], bound.Value)
		return c > 0 || c == 0 && bound.Inclusive
	}
	return within(span.Lower, +1) && within(span.Upper, -1) && (span.After == nil || order(t, span, key, span.After) > 0)
}
