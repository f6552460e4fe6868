package ingest

import (
	"context"
	"slices"
	"sync"

	"github.com/lockstep-tx/lockstep/internal/bulk"
	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/eval"
	"github.com/lockstep-tx/lockstep/internal/model"
	"github.com/lockstep-tx/lockstep/internal/problem"
	"github.com/lockstep-tx/lockstep/participant"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

// plan is what a load writes through one model.
type plan struct {
	*bulk.Load
	model   *model.Model
	targets []*table
}

// includePlanned returns the entry of an entity or relationship.
func (l *Load) includePlanned(m *model.Model, target eval.Target, columns []string) *table {
	at := slices.IndexFunc(l.plans, func(p *plan) bool { return p.model == m })
	if at < 0 {
		at, l.plans = len(l.plans), append(l.plans, &plan{Load: bulk.New(m, l.upsert), model: m})
	}
	p := l.plans[at]
	p.Expect(target.Concept, columns)
	if i := slices.IndexFunc(p.targets, func(t *table) bool { return t.Table == target.Table }); i >= 0 {
		return p.targets[i]
	}
	p.targets = append(p.targets, &table{Table: target.Table, concept: target.Concept})
	return p.targets[len(p.targets)-1]
}

// checkApart refuses a table that the planner would read or write without seeing the import's rows for it.
func (p *plan) checkApart(tables []*table) error {
	for _, t := range tables {
		if slices.ContainsFunc(t.Tables(), p.model.Writes) {
			return problem.New(problem.Invalid, "table %s cannot be written raw in one import with %s, whose model keeps it: make two imports",
				t.FullName, p.targets[0].FullName)
		}
	}
	return nil
}

// precedes reports whether a table has a foreign key to one that the plan writes.
func (p *plan) precedes(t *table) bool { return refers(t.Tables(), p.Tables()) }

// follows reports the reverse.
func (p *plan) follows(t *table) bool { return refers(p.Tables(), t.Tables()) }

// makePlan judges the rows that go through a model, and works out their writes.
func (l *Load) makePlan(ctx context.Context, p *plan) error {
	file, err := l.upload.spool.create("plan")
	if err != nil {
		return err
	}
	var mu sync.Mutex
	err = p.Open(file, l.read, func(number uint32, reject *pb.Reject) {
		mu.Lock()
		defer mu.Unlock()
		if m := &l.marks[number]; m.flags&rejected == 0 {
			m.flags |= rejected
			l.rejects.add(reject)
		}
	})
	if err != nil {
		return err
	}
	for _, t := range p.targets {
		for _, part := range t.parts {
			rows := make([]bulk.Row, 0, part.rows)
			err := l.each(ctx, t, part, nil, func(r *row, number uint32) error {
				rows = append(rows, bulk.Row{Line: r.line, Number: number, Values: slices.Clone(r.values), Given: slices.Clone(r.given)})
				return nil
			})
			if err == nil {
				err = p.Add(t.concept, part.source, rows)
			}
			if err != nil {
				return err
			}
		}
	}
	return p.Plan(ctx)
}

// Effect returns one that has only the write time which the load's writes have to exceed.
func (l *Load) Effect() (effect eval.Effect) {
	for _, p := range l.plans {
		p.NoteWriteTimes(&effect)
	}
	return effect
}

// writePlans sends the writes of those that are due, unless it has already.
func (w *writer) writePlans(due func(*plan) bool) error {
	for _, p := range w.plans {
		if w.planned[p] || !due(p) {
			continue
		}
		w.planned[p] = true
		err := p.Writes(w.ctx, func(t *catalog.Table, write participant.Write) error {
			if !t.SQL && w.rejects.any() {
				return nil // it would have nothing to add
			}
			return w.feeds[t.Store].add(w.ctx, sender{table: t, plan: p}, write)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
