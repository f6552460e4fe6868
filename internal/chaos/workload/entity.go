package workload

import (
	"fmt"
	"slices"

	"github.com/lockstep-tx/lockstep/internal/chaos/history"
	"github.com/lockstep-tx/lockstep/tx"
)

// shelves is the number among which the items of a store are shared out, by their values.
const shelves = 3

// concept names an entity or relationship of a store. Helper tables are named after
// it, and so are nobody else's either.
func (s Schema) concept(store, name string) string { return s.prefix + store + "_" + name }

// Model returns that of a store, or "" if no workload needs one.
func (s Schema) Model(store string) string {
	if !slices.Contains(s.tables, history.Items) {
		return ""
	}
	return fmt.Sprintf(`
store: %[1]s
entities:
  %[2]s: {key: [grp, k], attributes: [v]}
  %[3]s: {key: [number]}
relationships:
  %[4]s: {from: %[3]s, to: %[2]s, cardinality: one-to-many, required: true}
tables:
  %[5]s: {rows: %[2]s as item, columns: {grp: item.grp, k: item.k, v: item.v}}
  %[6]s: {rows: shelf %[4]s item, columns: {grp: item.grp, shelf: shelf.number, k: item.k, v: item.v}}
  %[7]s: {rows: %[2]s as item, columns: {grp: item.grp, k: 0, v: sum(item.v), items: count()}}`,
		store, s.concept(store, "item"), s.concept(store, "shelf"), s.concept(store, "holds"),
		s.name(history.Items), s.name(history.Copies), s.name(history.Totals))
}

// performOnItem writes an item as an entity, and reads it as one or from either table.
func performOnItem(s *script, op history.Op) (history.Rows, error) {
	schema, elements := s.run.Schema, func(v int64) []int64 { return []int64{v} }
	entity, item := schema.concept(op.Store, "item"), stored[int64]{s.group, op.Key, op.Value}
	holds, shelf := schema.concept(op.Store, "holds"), tx.Row{"number": op.Value % shelves}
	switch {
	case op.Kind == history.Put:
		s.tx.Link(holds, shelf, item, nil)
	case op.Kind == history.Insert:
		s.tx.Insert(entity, item)
		s.tx.Link(holds, shelf, tx.Row{"grp": s.group, "k": op.Key}, nil)
	case op.Kind == history.Scan && op.Key == 0 && op.Value == 0 && s.oneIn(2):
		copies := schema.qualified(history.Place{Store: op.Store, Table: history.Copies})
		return collect(tx.ScanAs[stored[int64]](s.ctx, s.tx, copies, tx.Row{"grp": s.group}), elements)
	case op.Kind == history.Scan:
		return perform(s, schema.qualified(op.Place), op, op.Value, elements)
	default:
		return perform(s, entity, op, op.Value, elements)
	}
	return nil, nil
}
