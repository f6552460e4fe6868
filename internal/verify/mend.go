package verify

import (
	"context"
	"slices"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/eval"
	"github.com/lockstep-tx/lockstep/internal/limits"
	"github.com/lockstep-tx/lockstep/internal/planner"
	"github.com/lockstep-tx/lockstep/internal/problem"
	"github.com/lockstep-tx/lockstep/participant"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

// repair is a difference, and those of its faults that are to be mended.
type repair struct {
	*difference
	faults []fault
}

// mend writes what may be mended, in transactions of a chunk each.
func (p *pass) mend(ctx context.Context) error {
	for _, c := range p.checks {
		var batch []repair
		size := 0
		for r := c.differences.Read(); r.Key != nil; {
			d := c.decodeDifference(r.Value)
			faults := slices.DeleteFunc(c.faults(nil, d), func(f fault) bool { return c.reasonToLeave(d, f) != "" || !slices.Contains(p.reported, f.table) })
			if len(faults) > 0 {
				batch, size = append(batch, repair{d, faults}), size+len(r.Value)
			}
			if r.Next(); len(batch) == 0 || r.Key != nil && len(batch) < p.limiter.Burst() && size < limits.ChunkBytes {
				continue
			}
			p.enter("writing", c.Table.Table)
			if err := p.limiter.WaitN(ctx, len(batch)); err != nil {
				return err
			}
			if err := c.commit(ctx, batch); err != nil {
				return err
			}
			batch, size = batch[:0], 0
		}
	}
	_, p.undisturbed = p.Journal.state()
	return p.err()
}

// commit makes some repairs. If the store refuses, it makes all that it can.
func (c *check) commit(ctx context.Context, batch []repair) error {
	tables := c.stored()
	var reads []eval.Read
	for _, r := range batch {
		for _, t := range tables {
			if key := c.keyOf(r.difference); t == c.Table.Table || !r.static {
				reads = append(reads, eval.Read{Table: t, Span: participant.Span{Table: t.Name, Version: t.Version, Key: key, Limit: 1, Static: r.static}})
			}
		}
	}
	written := 0
	err := c.host.Commit(ctx, reads, func(stored []participant.Row) ([]planner.Output, error) {
		if spoiled, _ := c.Journal.state(); spoiled {
			return nil, errSpoiled
		}
		rows, counts := planner.Output{Table: c.Table.Table}, planner.Output{Table: c.Support}
		for _, r := range batch {
			now := revision{check: c, repair: r, key: c.keyOf(r.difference), row: stored[0]}
			if stored = stored[1:]; c.counts && !r.static {
				now.support, stored = stored[0], stored[1:]
			}
			if err := now.revise(&rows, &counts); err != nil {
				return nil, err
			}
		}
		written = len(rows.Writes) + len(counts.Writes)
		return []planner.Output{rows, counts}, nil
	})
	switch spoiled, _ := c.Journal.state(); {
	case err == nil:
		c.note(func(p *pb.Progress) { p.RowsWritten += uint64(written) })
		return nil
	case spoiled:
		return errSpoiled
	case !problem.OfRequest(err):
		return err
	case len(batch) == 1:
		return c.refused(tables, err)
	}
	if err := c.commit(ctx, batch[:len(batch)/2]); err != nil {
		return err
	}
	return c.commit(ctx, batch[len(batch)/2:])
}

// refused notes a row that a store will not take, and gives up if they are many.
func (c *check) refused(tables []*catalog.Table, err error) error {
	for _, t := range tables {
		c.refusals[t] = err
	}
	if c.refusedRows++; c.refusedRows > limits.RefusedRepairs {
		return problem.New(problem.Invalid, "more than %d rows of table %s cannot be written, such as this: %v", limits.RefusedRepairs, c.FullName, err)
	}
	return nil
}
