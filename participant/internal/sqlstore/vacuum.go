package sqlstore

import (
	"context"
	"sync"
	"time"
)

// Autovacuum comes once a minute at best, and later when the user's tables keep it busy. At
// full rate staging would grow by hundreds of megabytes meanwhile, all of which reach the disk.
const (
	// vacuumRows is the number of removed records that makes a vacuum due.
	vacuumRows = 4096
	// vacuumWait ends one that has too much to do, which is then left to autovacuum.
	vacuumWait = 2 * time.Second
	// vacuumRest times its own length must pass before the next. An old snapshot can make each futile.
	vacuumRest = 10
)

// litter counts the records removed since the last vacuum.
type litter struct {
	mu        sync.Mutex
	rows      int
	restUntil time.Time
}

// vacuum has the server reuse the room of removed records, once there are enough.
func (s *Store) vacuum(ctx context.Context, removed int) {
	l := &s.litter
	if s.Vacuum == "" || !l.mu.TryLock() {
		return
	}
	defer l.mu.Unlock()
	began := time.Now()
	if l.rows += removed; l.rows < vacuumRows || began.Before(l.restUntil) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, vacuumWait)
	defer cancel()
	// No sweep has failed for want of it.
	_ = s.pool.do(ctx, s.gates.chores, nil, func(session *Session) error { return session.Run(ctx, s.Vacuum) })
	l.rows, l.restUntil = 0, time.Now().Add(vacuumRest*time.Since(began))
}
