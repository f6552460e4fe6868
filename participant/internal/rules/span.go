package rules

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/schema"
	"github.com/lockstep-tx/lockstep/schema/value"
)

// CheckSpan checks a read of t, which is nil if the store has no such table. It
// returns nil, [participant.ErrStale] or a [participant.Refusal].
func CheckSpan(t *schema.Table, s *participant.Span) error {
	if t == nil || t.Version != s.Version {
		return stale(s.Table)
	}
	if err := checkSpan(t, s); err != nil {
		return refuse(t, err)
	}
	return nil
}

func checkSpan(t *schema.Table, s *participant.Span) error {
	bounded := s.Lower != nil || s.Upper != nil
	switch {
	case t.View:
		return errView
	case t.KeyLen() == 0:
		return errors.New("it has no primary key, so it cannot be read")
	case s.Limit < 1:
		return fmt.Errorf("a page holds at least one row, not %d", s.Limit)
	case s.Static && (len(s.Key) != t.PartitionKey || bounded || len(s.After) > 0):
		return errors.New("static columns are read by the partition key alone")
	case len(s.Key) == 0 && bounded:
		return errors.New("a range needs the partition key")
	case len(s.Key) == 0 && s.Reverse:
		return errors.New("a reverse scan needs the partition key")
	case len(s.Key) == t.KeyLen() && bounded:
		return errors.New("the key is whole, which leaves no column for a range")
	}
	if len(s.Key) > 0 {
		if err := checkKey(t, s.Key); err != nil {
			return err
		}
	}
	for _, bound := range [...]*participant.Bound{s.Lower, s.Upper} {
		if bound == nil {
			continue
		}
		if bound.Value == nil {
			return fmt.Errorf("a range of column %s cannot end at null", t.Columns[len(s.Key)].Name)
		}
		if err := checkKey(t, append(slices.Clip(s.Key), bound.Value)); err != nil {
			return err
		}
	}
	if len(s.After) > 0 {
		return checkAfter(t, s)
	}
	return nil
}

func checkAfter(t *schema.Table, s *participant.Span) error {
	if len(s.After) != t.KeyLen() {
		return fmt.Errorf("a scan resumes after a key of %d columns, not %d", t.KeyLen(), len(s.After))
	}
	if err := checkKey(t, s.After); err != nil {
		return err
	}
	for i, v := range s.Key {
		if !maybeSame(t, i, v, s.After[i]) {
			return fmt.Errorf("the scan resumes after a row outside it, which differs in column %s", t.Columns[i].Name)
		}
	}
	return nil
}

// maybeSame reports whether two values of key column i may be one key. Cassandra's
// partitions differ when their bytes do, and rows when their values do. Under a
// collation only the server can tell.
func maybeSame(t *schema.Table, i int, a, b value.Value) bool {
	if i < t.PartitionKey && !t.SQL {
		return bytes.Equal(a, b)
	}
	return t.Columns[i].Equality != 0 || value.Compare(t.Columns[i].Type, a, b) == 0
}
