package coordinator

import (
	"context"
	"time"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/codec"
	"github.com/lockstep-tx/lockstep/internal/lock"
	"github.com/lockstep-tx/lockstep/internal/model"
	"github.com/lockstep-tx/lockstep/internal/problem"
	"github.com/lockstep-tx/lockstep/internal/verify"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

// longestRest is the longest pause between two tries at a backfill, each of which may read whole tables.
const longestRest = 30 * time.Second

// setback is a failed try at a backfill.
type setback struct {
	cause string
	// written counts the rows that had been filled by then.
	written uint64
}

// backfill closes the gaps of a model, and puts it in the log without them. It gives up only
// with the model or the epoch. The next leader needs no bookmark: it writes what still differs.
func (m *storeModel) backfill() {
	logger := m.store.leader.config.Logger.With("store", m.store.name)
	for rest := 10 * firstBackOff; ; rest = min(2*rest, longestRest) {
		err := m.run(m.ctx, "a backfill", m.filling, func(ctx context.Context, s *site) error {
			if err := m.filling.Fill(ctx, s, s.model); err != nil {
				return err
			}
			return s.closeGaps(ctx)
		})
		if err == nil {
			logger.Info("filled the tables of a model")
		}
		if m.ctx.Err() != nil {
			return
		}
		// The message may quote a row.
		logger.Warn("a backfill failed, and is tried again: see `lockstep model show`", "reason", problem.Name(problem.From(err).Reason))
		m.setback.Store(&setback{problem.Text(err), m.filling.Progress().GetRowsWritten()})
		select {
		case <-m.ctx.Done():
			return
		case <-time.After(rest):
		}
	}
}

// closeGaps replaces the model by one that has none, once the transactions under way have ended.
func (s *site) closeGaps(ctx context.Context) error {
	l, store := s.leader, s.of.store
	filled, err := s.model.Filled(s.tables[store])
	if err != nil {
		return err
	}
	logged, err := record(filled, s.tables[store], 0)
	if err != nil {
		return err
	}
	if _, err := s.Lock(ctx, []lock.Lock{{Key: catalog.StoreLock(store.name), Mode: lock.Exclusive}}); err != nil {
		return err
	}
	// The log refuses the change if the catalog is no longer the one that has this model.
	now := l.stores.Load()
	if now.models[store.name] != s.of {
		return problem.Of(problem.Interrupted)
	}
	err = l.epoch.SetModel(store.name, logged, now.version)
	l.followCatalog()
	return err
}

// reportBackfill returns nil if the model has no gaps.
func (m *storeModel) reportBackfill() (*pb.Backfill, error) {
	if m.logged.Gaps == nil {
		return nil, nil
	}
	applied, err := asApplied(m.spec, m.logged)
	if err != nil {
		return nil, err
	}
	report := backfillOf(applied)
	report.Progress = m.filling.Progress()
	if last := m.setback.Load(); last != nil && last.written == report.GetProgress().GetRowsWritten() {
		report.Error = last.cause
	}
	return report, nil
}

// backfillOf returns what there is to do for a model, or nil.
func backfillOf(m *model.Model) *pb.Backfill {
	if m.Gaps == nil {
		return nil
	}
	tables := codec.Each(m.Gaps, func(g model.Gap) *pb.Backfill_Table { return &pb.Backfill_Table{Name: g.Table, Columns: g.Columns} })
	return &pb.Backfill{Tables: tables, Reads: verify.Reads(m)}
}
