package eval

import (
	"cmp"
	"context"
	"slices"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/lock"
	"github.com/lockstep-tx/lockstep/internal/model"
	"github.com/lockstep-tx/lockstep/internal/planner"
	"github.com/lockstep-tx/lockstep/internal/problem"
)

// planning turns operations on entities and links, and those with a where, into
// operations on rows.
//
// The former are planned together, as one run for each model. A write to a table that the
// model keeps ends its run, since the next one has to see that write.
type planning struct {
	read  Reader
	guard *guard
	// mode is that of the locks on what is written. A read only looks at it, and
	// leaves the failures for the commit to report.
	mode lock.Mode

	// ops holds the operations on tables so far, and open the runs under way.
	ops   []Op
	open  []*run
	index opIndex
	// writeTimes and supplied are by the table read.
	writeTimes map[*catalog.Table]int64
	supplied   map[*catalog.Table]int
	// selected and held count the rows that wheres have selected, from the sketches of their tables.
	selected map[Location]int
	held     Tally
	sketches map[*catalog.Table]*sketch
}

type run struct {
	model *model.Model
	ops   []planner.Op
}

func newPlanning(read Reader, g *guard, mode lock.Mode) *planning {
	return &planning{
		read: read, guard: g, mode: mode, writeTimes: map[*catalog.Table]int64{}, supplied: map[*catalog.Table]int{},
		selected: map[Location]int{}, sketches: map[*catalog.Table]*sketch{},
	}
}

// add takes operations in order, and plans each run that ends among them.
func (p *planning) add(ctx context.Context, ops []Op) error {
	for i := range ops {
		op := &ops[i]
		if op.concept != nil {
			r := p.runOf(op.concept.Model)
			r.ops = append(r.ops, op.forPlanner())
			continue
		}
		if at := slices.IndexFunc(p.open, func(r *run) bool { return r.model.Writes(op.Table) }); at >= 0 {
			r := p.open[at]
			outputs, err := p.plan(ctx, r, nil)
			if err != nil {
				return err
			}
			for _, output := range outputs {
				p.adopt(r, output)
			}
			p.open = slices.Delete(p.open, at, at+1)
		}
		if op.where == nil {
			p.ops = append(p.ops, *op)
		} else if err := p.expand(ctx, op); err != nil {
			return err
		}
	}
	return nil
}

func (p *planning) runOf(m *model.Model) *run {
	if at := slices.IndexFunc(p.open, func(r *run) bool { return r.model == m }); at >= 0 {
		return p.open[at]
	}
	p.open = append(p.open, &run{model: m})
	return p.open[len(p.open)-1]
}

// finish plans the runs that are left. Writes that need no merging with other
// operations are returned as they are, which spares a large plan a second copy.
func (p *planning) finish(ctx context.Context) (final []planner.Output, err error) {
	for _, r := range p.open {
		outputs, err := p.plan(ctx, r, nil)
		if err != nil {
			return nil, err
		}
		for _, output := range outputs {
			if slices.ContainsFunc(p.ops, func(op Op) bool { return op.Table == output.Table }) {
				p.adopt(r, output)
			} else {
				final = append(final, output)
			}
		}
	}
	return final, nil
}

// plan returns the writes of a run, locked: all, or only those to one table.
func (p *planning) plan(ctx context.Context, r *run, only *catalog.Table) ([]planner.Output, error) {
	plan, err := planner.New(ctx, p.lookUp, r.ops)
	if err == nil && p.mode == lock.Exclusive {
		if failure := plan.Failure(); failure != nil {
			// Whether later operations fail too no longer matters.
			p.ops = slices.DeleteFunc(p.ops, func(op Op) bool { return op.number > failure.Operation })
			return nil, failure
		}
		err = plan.Check()
	}
	if err != nil {
		return nil, err
	}
	outputs, err := plan.Writes(only)
	if err != nil {
		return nil, r.blame(err)
	}
	plan.Supplied(p.supplied)
	var claims []claim
	for _, output := range outputs {
		claims = slices.Grow(claims, len(output.Writes))
		for i := range output.Writes {
			if err := cmp.Or(checkKey(output.Table, output.Writes[i].Key), checkSize(output.Table, &output.Writes[i])); err != nil && p.mode == lock.Exclusive {
				return nil, r.blame(err)
			}
			claims = append(claims, claim{table: output.Table, mode: p.mode, key: output.Writes[i].Key})
		}
	}
	return outputs, p.guard.claim(claims)
}

// blame names the operation at fault, if there is no doubt.
func (r *run) blame(err error) error {
	if len(r.ops) == 1 {
		return problem.Blame(err, r.ops[0].Number)
	}
	return err
}

// adopt adds the writes of a run to the operations on tables.
func (p *planning) adopt(r *run, output planner.Output) {
	t := output.Table
	for _, w := range output.Writes {
		op := Op{Table: t, number: r.ops[len(r.ops)-1].Number, kind: del, key: w.Key, ttl: t.DefaultTTL}
		if !w.Clear {
			op.kind = put
			for _, c := range w.Cells {
				op.set = append(op.set, cell{t.Index(c.Column), c.Value})
			}
		}
		p.ops = append(p.ops, op)
	}
}
