package eval

import (
	"cmp"
	"context"
	"slices"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/lock"
	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/schema/value"
)

// step is a write that does one thing to one row of a SQL table.
type step struct {
	participant.Write
	table *catalog.Table
	// old is the row before it, if that matters and there is one.
	old participant.Row
}

// constrain takes the locks under which a store's verdict on some writes cannot change
// before they are promoted. It returns them in an order that the constraints allow.
func constrain(ctx context.Context, read Reader, g *guard, tables *catalog.Tables, writes []participant.Write) ([]participant.Write, error) {
	steps, err := stepsOf(ctx, read, tables, writes)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(steps, func(s step) bool { return s.table.Related() }) {
		if err := loadOld(ctx, read, steps); err != nil {
			return nil, err
		}
		steps = slices.DeleteFunc(steps, func(s step) bool { return s.Clear && s.old == nil && s.table.Related() })
		// Parents are written first and deleted last, unless the rows call for another order.
		slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.turn(), b.turn()) })
		n := newNetwork(len(steps))
		for i := range steps {
			n.add(i, &steps[i])
		}
		if err := g.claim(escalate(n.claims)); err != nil {
			return nil, err
		}
		steps = n.sort(steps)
	}
	writes = make([]participant.Write, len(steps))
	for i := range steps {
		writes[i] = steps[i].Write
	}
	return writes, nil
}

// stepsOf splits a delete from the insert that follows it, and a delete of many related
// rows into one for each.
func stepsOf(ctx context.Context, read Reader, tables *catalog.Tables, writes []participant.Write) ([]step, error) {
	steps := make([]step, 0, len(writes))
	deleted := map[place]bool{}
	for _, w := range writes {
		t, _ := tables.Exact(w.Table)
		remove := func(key []value.Value, old participant.Row) {
			if at := placeOf(t, key); !deleted[at] {
				deleted[at] = true
				steps = append(steps, step{participant.Write{Table: w.Table, Version: w.Version, Key: key, Clear: true}, t, old})
			}
		}
		if w.Clear && len(w.Key) < t.KeyLen() && t.Related() {
			err := read.Scan(ctx, scanOf(t, w.Key), func(page participant.Page) error {
				for _, row := range page.Rows {
					remove(row[:t.KeyLen()], row)
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
		} else if w.Clear {
			remove(w.Key, nil)
		}
		if w.Clear = false; w.Live || len(w.Cells) > 0 {
			w.New = w.New || w.Live && len(deleted) > 0 && deleted[placeOf(t, w.Key)]
			steps = append(steps, step{Write: w, table: t})
		}
	}
	return steps, nil
}

func loadOld(ctx context.Context, read Reader, steps []step) error {
	var reads []Read
	var needy []*step
	for i := range steps {
		if s := &steps[i]; s.old == nil && !s.New && s.table.Related() && (s.Clear || s.Live || s.touchesConstraint()) {
			reads, needy = append(reads, pointRead(s.table, s.Key)), append(needy, s)
		}
	}
	return read.each(ctx, reads, func(i int, page participant.Page) error {
		if len(page.Rows) > 0 {
			needy[i].old = page.Rows[0]
		}
		return nil
	})
}

func (s *step) touchesConstraint() bool {
	t := s.table
	return slices.ContainsFunc(s.Cells, func(c participant.Cell) bool {
		column := t.Index(c.Column)
		return slices.ContainsFunc(t.Keys, func(k *catalog.Key) bool { return slices.Contains(k.Columns, column) }) ||
			slices.ContainsFunc(t.Parents, func(l *catalog.Link) bool { return l.Key == nil || slices.Contains(l.Columns, column) })
	})
}

// turn puts the deletes last, with children first. In a table that has no part in any
// constraint, the writes keep their order.
func (s *step) turn() int {
	const deletes = 1 << 30
	if s.Clear && s.table.Related() {
		return deletes - s.table.Rank
	}
	return s.table.Rank
}

// tuple is the values of some columns of a row, as those of a key.
type tuple struct {
	// values is nil if one is null or there is no row, and then nothing is constrained.
	values []value.Value
	// unknown says that the store has yet to choose one.
	unknown bool
}

// before and after return what the columns hold, in the types of a key's.
func (s *step) before(columns []int, key *catalog.Key) tuple {
	if s.old == nil {
		return tuple{}
	}
	return tupleOf(columns, key, func(column int) (value.Value, bool) { return s.old[column], true })
}

func (s *step) after(columns []int, key *catalog.Key) tuple {
	if s.Clear || s.old == nil && !s.Live {
		return tuple{}
	}
	return tupleOf(columns, key, func(column int) (value.Value, bool) {
		c := &s.table.Columns[column]
		if i := slices.IndexFunc(s.Cells, func(cell participant.Cell) bool { return cell.Column == c.Name }); i >= 0 {
			return s.Cells[i].Value, true
		}
		switch {
		case column < len(s.Key):
			return s.Key[column], true
		case s.old != nil:
			return s.old[column], !c.Generated
		default:
			return nil, !c.Default && !c.Generated
		}
	})
}

func tupleOf(columns []int, key *catalog.Key, get func(column int) (v value.Value, known bool)) (t tuple) {
	for i, column := range columns {
		v, known := get(column)
		if v = catalog.Convert(v, key.Table.Columns[key.Columns[i]].Type); known && v == nil {
			return tuple{}
		}
		t.values, t.unknown = append(t.values, v), t.unknown || !known
	}
	return t
}

// claim returns the need for a lock on the tuple as a value of a key.
func (t tuple) claim(key *catalog.Key, mode lock.Mode) claim {
	c := claim{table: key.Table, mode: mode, key: t.values}
	if !key.Primary {
		c.unique = key
	}
	if t.unknown {
		c.key = nil
	}
	return c
}
