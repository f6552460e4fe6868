package eval

import (
	"context"
	"slices"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/limits"
	"github.com/lockstep-tx/lockstep/participant"
)

// Effect is what a transaction comes to.
type Effect struct {
	// Writes holds each store's writes, in the order in which to promote them.
	Writes map[string][]participant.Write
	// WriteTime is the latest write time read in a table that is written, and
	// Latest is that table.
	WriteTime int64
	Latest    *catalog.Table
}

// Evaluate verifies the checks, applies the operations in order, and reduces them
// to final writes. The caller holds their [Locks].
func Evaluate(ctx context.Context, read Reader, ops []Op, checks []Check) (Effect, error) {
	var effect Effect
	d := newDraft()

	// One round of reads serves both purposes. A row that was read and is now
	// updated, as most are, is fetched once.
	reads := make([]Read, len(checks))
	targets := make([]*entry, len(checks))
	for i, check := range checks {
		reads[i] = check.Read
		if check.isPoint() {
			targets[i] = d.entry(check.Table, check.Span.Key)
			targets[i].wanted = true
		}
	}
	for _, e := range d.needs(ops) {
		reads, targets = append(reads, pointRead(e.table, e.key)), append(targets, e)
	}
	written := map[*catalog.Table]bool{}
	for i := range ops {
		written[ops[i].Table] = true
	}
	err := read.each(ctx, reads, func(i int, page participant.Page) error {
		if t := reads[i].Table; written[t] && page.WriteTime > effect.WriteTime {
			effect.WriteTime, effect.Latest = page.WriteTime, t
		}
		if targets[i] != nil {
			targets[i].load(page)
		}
		if i < len(checks) {
			return checks[i].verify(ctx, read, page)
		}
		return nil
	})
	if err != nil {
		return effect, err
	}
	for i := range ops {
		if err := d.apply(&ops[i]); err != nil {
			return effect, ops[i].blame(err)
		}
	}
	effect.Writes, err = d.reduce(ops)
	return effect, err
}

func (d *draft) reduce(ops []Op) (map[string][]participant.Write, error) {
	for _, e := range d.order {
		d.settle(e)
	}
	if d.wideClears {
		// What survives under a delete was written after it.
		slices.SortStableFunc(d.order, func(a, b *entry) int { return len(a.key) - len(b.key) })
	}
	writes := map[string][]participant.Write{}
	for _, e := range d.order {
		if e.clearedBy == 0 && !e.live && len(e.changes) == 0 {
			continue
		}
		t := e.table
		w := participant.Write{Table: t.Name, Version: t.Version, Key: e.key, Clear: e.clearedBy != 0, Live: e.live}
		if e.live {
			w.TTL = e.ttl
		}
		w.Cells = slices.Grow(w.Cells, len(e.changes))
		for _, c := range e.changes {
			w.Cells = append(w.Cells, participant.Cell{Column: t.ColumnNames[c.column], Value: c.value, TTL: c.ttl})
		}
		if size := w.Size(); size > limits.RowBytes {
			return nil, ops[e.changedBy-1].blame(
				invalid(t, "the write to row %s has %d bytes, and the limit is %d", spellKey(t, e.key), size, limits.RowBytes))
		}
		writes[t.Store] = append(writes[t.Store], w)
	}
	return writes, nil
}
