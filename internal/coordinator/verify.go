package coordinator

import (
	"context"
	"sync"
	"time"

	"github.com/lockstep-tx/lockstep/internal/problem"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

// progressInterval is how often the caller of a verification hears from it.
const progressInterval = 250 * time.Millisecond

// Verify checks the tables of a store against their sources, and may repair them. Unlike a
// backfill, it ends when its caller leaves.
func (l *Leader) Verify(ctx context.Context, request *pb.VerifyRequest, send func(*pb.VerifyResponse) error) error {
	m, err := l.verifiable(request.GetStore())
	job := l.newJob(request.GetRate())
	var reports []*pb.TableReport
	if err == nil {
		stop := repeat(progressInterval, func() {
			_ = send(&pb.VerifyResponse{Progress: job.Progress()}) // it fails only as ctx ends
		})
		err = m.run(ctx, "a verification", job, func(ctx context.Context, s *site) (err error) {
			reports, err = job.Verify(ctx, s, s.model, request)
			return err
		})
		stop()
	}
	// The journal heard only of this epoch's commits.
	if err := l.epoch.Confirm(); err != nil {
		return err
	}
	if err != nil {
		return err
	}
	return send(&pb.VerifyResponse{Progress: job.Progress(), Tables: reports})
}

// verifiable returns the model of a store, if its tables are filled.
func (l *Leader) verifiable(store string) (*storeModel, error) {
	stores := l.stores.Load()
	s, err := stores.find(store)
	if err != nil {
		return nil, err
	}
	switch m := stores.models[s.name]; {
	case m == nil:
		return nil, problem.New(problem.NotFound,
			"store %s has no model to verify against: draft one with `lockstep model infer %[1]s`, and give it to `lockstep model apply`", s.name)
	case m.logged.Gaps != nil:
		return nil, problem.New(problem.Invalid,
			"table %s.%s is still being filled: verify once that is done, which `lockstep model show %[1]s` tells", s.name, m.logged.Gaps[0].Table)
	default:
		return m, nil
	}
}

// repeat calls work at an interval. No call outlasts stop.
func repeat(interval time.Duration, work func()) (stop func()) {
	done := make(chan struct{})
	var repeating sync.WaitGroup
	repeating.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(interval):
				work()
			}
		}
	})
	return func() {
		close(done)
		repeating.Wait()
	}
}
