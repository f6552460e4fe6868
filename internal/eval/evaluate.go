package eval

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/codec"
	"github.com/lockstep-tx/lockstep/internal/lock"
	"github.com/lockstep-tx/lockstep/internal/planner"
	"github.com/lockstep-tx/lockstep/internal/problem"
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
	// Supplied counts the planner's lookups of missing values, by table.
	Supplied map[*catalog.Table]int
	// Selected counts the rows of the operations with a where.
	Selected map[Location]int
	// SQL holds the tables of each SQL store that is written.
	SQL map[string]*catalog.Tables
	// Moves says that a row leaves a SQL shard.
	Moves bool
	// causes has an item for each of the first writes to a SQL store. The planner's come after.
	causes map[string][]cause
}

// cause holds the numbers of the last operations to delete and to write a row.
type cause struct{ clearedBy, changedBy int }

// unprompted is the cause of a write that no one operation asked for: such deletes come last.
var unprompted = cause{clearedBy: math.MaxInt}

func (e *Effect) add(t *catalog.Table, w participant.Write, by cause) error {
	e.Writes[t.Store] = append(e.Writes[t.Store], w)
	if e.noteStore(t); t.SQL {
		e.causes[t.Store] = append(e.causes[t.Store], by)
	}
	return checkSize(t, &w)
}

func (e *Effect) noteStore(t *catalog.Table) {
	if t.SQL && e.SQL == nil {
		e.SQL, e.causes = map[string]*catalog.Tables{}, map[string][]cause{}
	}
	if t.SQL {
		e.SQL[t.Store] = t.Neighbours
	}
}

func (e *Effect) noteWriteTime(t *catalog.Table, time int64) {
	if time > e.WriteTime {
		e.WriteTime, e.Latest = time, t
	}
}

// Evaluate locks, plans, verifies the checks, applies the operations in order, routes
// them to shards, and reduces them to final writes. The locks must be held until the finish.
func Evaluate(ctx context.Context, host Host, ops []Op, checks []Check) (effect Effect, err error) {
	var g guard
	locks := locksFor(codec.Each(checks, func(c Check) Read { return c.Read }), ops, lock.Exclusive)
	read := Reader(Reader(host.Read).AcrossShards)
	err = g.hold(ctx, host, locks, func() (err error) {
		if slices.ContainsFunc(ops, Op.needsPlanning) {
			effect, err = evaluatePlanned(ctx, read, &g, ops, checks)
		} else {
			effect, err = evaluate(ctx, read, &g, ops, checks, nil)
		}
		if err != nil {
			return err
		}
		return effect.constrain(ctx, read, &g)
	})
	return effect, err
}

func evaluatePlanned(ctx context.Context, read Reader, g *guard, ops []Op, checks []Check) (Effect, error) {
	p := newPlanning(read, g, lock.Exclusive)
	var final []planner.Output
	failure := p.add(ctx, ops)
	if failure == nil {
		final, failure = p.finish(ctx)
	}
	if failure != nil && !problem.OfRequest(failure) {
		return Effect{}, failure
	}
	// A stale read or an earlier operation may be what made the plan fail, and comes first.
	effect, err := evaluate(ctx, read, g, p.ops, checks, final)
	if err = cmp.Or(err, failure); err != nil {
		return Effect{}, err
	}
	for i := range p.ops {
		effect.noteWriteTime(p.ops[i].Table, p.writeTimes[p.ops[i].Table])
	}
	for _, output := range final {
		t := output.Table
		effect.noteWriteTime(t, p.writeTimes[t])
		effect.noteStore(t)
		if effect.Writes[t.Store] == nil {
			effect.Writes[t.Store] = output.Writes
		} else {
			effect.Writes[t.Store] = append(effect.Writes[t.Store], output.Writes...)
		}
	}
	effect.Supplied, effect.Selected = p.supplied, p.selected
	return effect, nil
}

// evaluate takes operations on tables, under their locks, and the writes that are final already.
func evaluate(ctx context.Context, read Reader, g *guard, ops []Op, checks []Check, final []planner.Output) (Effect, error) {
	effect := Effect{Writes: map[string][]participant.Write{}}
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
	for _, output := range final {
		written[output.Table] = true
	}
	err := read.each(ctx, reads, func(i int, page participant.Page) error {
		if t := reads[i].Table; written[t] {
			effect.noteWriteTime(t, page.WriteTime)
		}
		if targets[i] != nil {
			d.take(targets[i], page)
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
			return effect, problem.Blame(err, ops[i].number)
		}
	}
	if err := d.route(ctx, read, g); err != nil {
		return effect, err
	}
	err = d.reduce(&effect)
	return effect, err
}
