package coordinator

import (
	"context"
	"errors"

	"github.com/lockstep-tx/lockstep/internal/problem"
	"github.com/lockstep-tx/lockstep/internal/txlog"
	"github.com/lockstep-tx/lockstep/participant"
)

// stage prepares a transaction in all of its stores side by side. Nil means that
// every chunk is durable and has a yes vote. The first other answer ends it.
func (l *Leader) stage(f *flight, t *transaction, c txlog.Context) error {
	ctx, fail := context.WithCancelCause(l.ctx)
	defer fail(nil)
	f.track(c.Branches)
	f.eachBranch(func(b *branch) {
		store := t.stores.byName[b.Store]
		for index, writes := range t.chunks[b.Store] {
			if err := l.prepare(ctx, store, participant.Chunk{Attempt: c.Attempt, Index: index, Writes: writes}); err != nil {
				fail(err)
				return
			}
			l.config.Trace(StepStaging)
		}
		f.advance(b, staged)
	})
	// A blocked transaction may wait for long, and the stores have its writes now.
	t.chunks, t.effect.Writes = nil, nil
	if err := context.Cause(ctx); err != nil {
		return err
	}
	l.config.Trace(StepStaged)
	return nil
}

func (l *Leader) prepare(ctx context.Context, store *store, chunk participant.Chunk) error {
	ctx, cancel := context.WithTimeout(ctx, l.config.StoreTimeout)
	defer cancel()
	vote, err := store.prepares.start(ctx, chunk).wait()
	switch err = errors.Join(err, vote); {
	case err == nil:
		return nil
	case errors.Is(err, participant.ErrStale):
		// The client will send the transaction again, to be bound to the new definition.
		if _, err := store.describe(ctx); err != nil {
			return err
		}
		return problem.New(problem.Interrupted, "store %s: %v", store.name, err)
	default:
		return store.explain(err)
	}
}
