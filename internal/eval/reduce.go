package eval

import (
	"slices"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/limits"
	"github.com/lockstep-tx/lockstep/internal/problem"
	"github.com/lockstep-tx/lockstep/participant"
)

// reduce returns one write for each place that has changed, by store.
func (d *draft) reduce() (map[string][]participant.Write, error) {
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
		if err := checkSize(t, &w); err != nil {
			return nil, problem.Blame(err, e.changedBy)
		}
		writes[t.Store] = append(writes[t.Store], w)
	}
	return writes, nil
}

func checkSize(t *catalog.Table, w *participant.Write) error {
	if size := w.Size(); size > limits.RowBytes {
		return invalid(t, "the write to row %s has %d bytes, and the limit is %d", t.SpellKey(w.Key), size, limits.RowBytes)
	}
	return nil
}
