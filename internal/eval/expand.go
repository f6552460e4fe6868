package eval

import (
	"context"
	"slices"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/lock"
	"github.com/lockstep-tx/lockstep/internal/problem"
	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/schema/value"
)

// Location is a table as it was named, and a store that has some of its rows.
type Location struct{ Table, Store string }

// expand adds an operation for each row that a where selects, as the operations so far
// leave them. The rows are locked already.
func (p *planning) expand(ctx context.Context, op *Op) error {
	t, commits := op.Table, p.mode == lock.Exclusive
	read := scanOf(t, op.key)
	if commits {
		read.Span.Filters = op.where.filters(t)
	}
	d, err := p.soFar(ctx, t)
	if err != nil {
		return problem.Blame(err, op.number)
	}
	count := uint64(0)
	selectRow := func(e *entry) error {
		stored := e.original
		if row := d.view(e); row == nil || !op.where.holds(t, row) {
			return nil
		}
		if count++; count > op.where.maxRows && commits {
			return problem.New(problem.Condition, "table %s: the where selects more rows than its max_rows, which is %d", t.FullName, op.where.maxRows)
		}
		if err := p.held.Add(t, stored, "are selected: narrow the where"); err != nil {
			return err
		}
		one := *op
		one.where, one.key, one.stored = nil, e.key, stored
		p.ops = append(p.ops, one)
		p.selected[Location{t.FullName, e.store()}]++
		return nil
	}

	for _, shard := range t.Tables() {
		p.selected[Location{t.FullName, shard.Store}] += 0 // a shard with none is reported too
	}
	for _, e := range d.under(op.key) {
		if len(e.key) == t.KeyLen() && (len(op.key) == 0 || selects(t, &read.Span, e.key)) {
			if err := selectRow(e); err != nil {
				return problem.Blame(err, op.number)
			}
		}
	}
	return problem.Blame(p.read.Scan(ctx, read, func(page participant.Page) error {
		p.writeTimes[t] = max(p.writeTimes[t], page.WriteTime)
		for _, row := range page.Rows {
			e := entry{table: t, key: row[:t.KeyLen()], stored: row, original: row}
			if len(d.entries) > 0 && d.entries[placeOf(t, e.key)] != nil {
				continue
			}
			if err := selectRow(&e); err != nil {
				return err
			}
		}
		return nil
	}), op.number)
}

// sketch is the draft of one table, which grows with the operations. All its rows are loaded.
type sketch struct {
	*draft
	table *catalog.Table
	// taken counts the operations that it has looked at, and indexed its entries in partitions.
	taken, indexed int
	partitions     map[place][]*entry
}

// soFar returns a table as the operations so far leave it.
func (p *planning) soFar(ctx context.Context, t *catalog.Table) (*sketch, error) {
	s := p.sketches[t]
	if s == nil {
		s = &sketch{draft: newDraft(), table: t, partitions: map[place][]*entry{}}
		p.sketches[t] = s
	}
	ops := slices.DeleteFunc(slices.Clone(p.ops[s.taken:]), func(op Op) bool { return op.Table != t })
	s.taken = len(p.ops)
	needed := s.needs(ops)
	for i := range ops {
		if ops[i].keyless {
			return nil, invalid(t, "a where cannot see a row whose key the store has yet to choose: put it before operation %d", ops[i].number)
		}
		if len(ops[i].key) == t.KeyLen() {
			needed = s.entry(t, ops[i].key).want(needed)
		}
		if t.HasStatic() {
			needed = s.statics(t, ops[i].key).want(needed)
		}
	}
	if err := s.load(ctx, p.read, needed); err != nil {
		return nil, err
	}
	for i := range ops {
		_ = s.apply(&ops[i]) // one that fails does so again when all are applied
	}
	return s, nil
}

// under returns the entries that may lie under the start of a key.
func (s *sketch) under(key []value.Value) []*entry {
	t := s.table
	if len(key) == 0 {
		return s.order
	}
	if len(key) == t.KeyLen() {
		return slices.DeleteFunc([]*entry{s.entries[placeOf(t, key)]}, func(e *entry) bool { return e == nil })
	}
	for ; s.indexed < len(s.order); s.indexed++ {
		at := placeOf(t, s.order[s.indexed].key[:t.PartitionKey])
		s.partitions[at] = append(s.partitions[at], s.order[s.indexed])
	}
	return s.partitions[placeOf(t, key[:t.PartitionKey])]
}

// store returns the store that has a row. For a new one whose shard only its parent
// can tell, that is not known yet.
func (e *entry) store() string {
	s := e.table.Sharding
	switch {
	case s == nil:
		return e.table.Store
	case e.original != nil:
		return s.Shards[catalog.Home(e.original)].Store
	case s.Column >= 0:
		if at, err := s.Of(e.get(s.Column)); err == nil {
			return s.Shards[at].Store
		}
	}
	return ""
}
