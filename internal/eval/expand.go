package eval

import (
	"context"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/limits"
	"github.com/lockstep-tx/lockstep/internal/lock"
	"github.com/lockstep-tx/lockstep/internal/problem"
	"github.com/lockstep-tx/lockstep/participant"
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
	d, err := p.draftOf(ctx, read)
	if err != nil {
		return err
	}
	count := uint64(0)
	selectRow := func(e *entry) error {
		stored := e.original
		if row := d.view(e); row == nil || !op.where.holds(t, row) {
			return nil
		}
		if count++; count > op.where.maxRows && commits && op.where.maxRows < limits.SelectedRows {
			return problem.New(problem.Condition, "table %s: the where selects more rows than its max_rows, which is %d", t.FullName, op.where.maxRows)
		}
		if p.selectedRows++; p.selectedRows > limits.SelectedRows {
			return invalid(t, "the transaction selects more than %d rows, which is the limit: narrow the where", limits.SelectedRows)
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
	for _, e := range d.order {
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

// draftOf applies the operations so far that shape a read, with all of their rows loaded.
func (p *planning) draftOf(ctx context.Context, read Read) (*draft, error) {
	var ops []Op
	for _, op := range p.ops {
		if op.Table == read.Table {
			ops = append(ops, op)
		}
	}
	ops = read.shaping(ops)
	d := newDraft()
	needed := d.needs(ops)
	for i := range ops {
		if len(ops[i].key) == read.Table.KeyLen() {
			needed = d.entry(read.Table, ops[i].key).want(needed)
		}
		if read.Table.HasStatic() {
			needed = d.statics(read.Table, ops[i].key).want(needed)
		}
	}
	if err := p.read.load(ctx, needed); err != nil {
		return nil, err
	}
	for i := range ops {
		_ = d.apply(&ops[i]) // one that fails does so again when all are applied
	}
	return d, nil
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
