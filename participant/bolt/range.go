package bolt

import (
	"bytes"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/lockstep-tx/lockstep/participant"
)

// keyRange is the bbolt keys from start up to but not including end.
type keyRange struct {
	start, end []byte
	reverse    bool
}

// keyRange returns the keys that a span selects. Prefix is the bbolt key for its Key.
func (t *table) keyRange(prefix []byte, span *participant.Span) keyRange {
	keys := keyRange{start: prefix, end: successor(prefix), reverse: span.Reverse}

	column := len(span.Key)
	first, last := span.Lower, span.Upper
	if column < t.KeyLen() && t.Columns[column].Descending {
		first, last = last, first
	}
	if first != nil {
		if keys.start = t.appendColumn(slices.Clip(prefix), column, first.Value); !first.Inclusive {
			keys.start = successor(keys.start)
		}
	}
	if last != nil {
		if keys.end = t.appendColumn(slices.Clip(prefix), column, last.Value); last.Inclusive {
			keys.end = successor(keys.end)
		}
	}

	if len(span.After) > 0 {
		switch after := t.appendKey(nil, span.After); {
		case span.Reverse && bytes.Compare(after, keys.end) < 0:
			keys.end = after
		case !span.Reverse && bytes.Compare(after, keys.start) >= 0:
			keys.start = successor(after)
		}
	}
	return keys
}

func (r *keyRange) holds(key []byte) bool {
	return bytes.Compare(r.start, key) <= 0 && bytes.Compare(key, r.end) < 0
}

func (r *keyRange) first(cursor *bbolt.Cursor) (key, data []byte) {
	if !r.reverse {
		return cursor.Seek(r.start)
	}
	if beyond, _ := cursor.Seek(r.end); beyond == nil {
		return cursor.Last()
	}
	return cursor.Prev()
}

func (r *keyRange) next(cursor *bbolt.Cursor) (key, data []byte) {
	if r.reverse {
		return cursor.Prev()
	}
	return cursor.Next()
}
