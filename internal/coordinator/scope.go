package coordinator

import (
	"context"
	"errors"
	"strings"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/eval"
	"github.com/lockstep-tx/lockstep/internal/lock"
	"github.com/lockstep-tx/lockstep/internal/problem"
	"github.com/lockstep-tx/lockstep/participant"
)

// bindTries bounds how often a request is bound afresh while tables keep changing.
const bindTries = 3

// scope is what one request holds: one version of the catalog, its weight on and
// one description of each store that it names, and its locks.
type scope struct {
	leader *Leader
	weight weight
	stores *stores
	tables map[*store]*catalog.Tables
	unlock func()
}

func (l *Leader) newScope(w weight) *scope {
	return &scope{leader: l, weight: w, stores: l.stores.Load(), tables: map[*store]*catalog.Tables{}}
}

// withCurrentTables runs work. Tables are created and altered outside Lockstep
// too, so if it fails as it would on a stale description, and a fresh one
// differs, it runs again.
func (s *scope) withCurrentTables(ctx context.Context, work func(eval.Resolver) error) error {
	resolve := func(name string) (*catalog.Table, error) { return s.resolve(ctx, name) }
	for try := 1; ; try++ {
		err := work(resolve)
		stale := errors.Is(err, participant.ErrStale)
		if !stale && !problem.Is(err, problem.Invalid) {
			return err
		}
		s.releaseLocks()
		changed := false
		for store, old := range s.tables {
			// If the store cannot be asked, the first error stands.
			if fresh, err := store.describe(ctx); err == nil && !fresh.Same(old) {
				s.tables[store], changed = fresh, true
			}
		}
		if changed && try < bindTries {
			continue
		}
		if stale {
			return problem.New(problem.Interrupted, "%v", err)
		}
		return err
	}
}

func (s *scope) resolve(ctx context.Context, name string) (*catalog.Table, error) {
	storeName, table, qualified := strings.Cut(name, ".")
	if !qualified {
		return nil, s.stores.unqualified(name)
	}
	store, err := s.stores.find(storeName)
	if err != nil {
		return nil, problem.New(problem.Invalid, "table %.120s: %v", name, err)
	}
	tables := s.tables[store]
	if tables == nil {
		if err := store.admit(s.weight); err != nil {
			return nil, err
		}
		if tables, err = store.tables(ctx); err != nil {
			store.load.free(s.weight)
			return nil, err
		}
		s.tables[store] = tables
	}
	return tables.Find(table)
}

func (s *scope) lock(ctx context.Context, owner string, locks []lock.Lock) (err error) {
	s.unlock, err = s.leader.acquire(ctx, owner, locks)
	return err
}

// read is the scope's [eval.Reader].
func (s *scope) read(ctx context.Context, reads []eval.Read) ([]participant.Page, error) {
	ctx, cancel := context.WithTimeout(ctx, s.leader.config.StoreTimeout)
	defer cancel()
	calls := make([]*call[participant.Span, participant.Page], len(reads))
	for i, read := range reads {
		calls[i] = s.stores.byName[read.Table.Store].reads.start(ctx, read.Span)
	}
	pages := make([]participant.Page, len(reads))
	for i, read := range reads {
		page, err := calls[i].wait()
		if err == nil {
			err = checkPage(read, page)
		}
		if err != nil {
			return nil, s.stores.byName[read.Table.Store].explain(err)
		}
		pages[i] = page
	}
	return pages, nil
}

// checkPage returns a page's error. A store may be anybody's program, so a page
// that breaks the contract is an error too.
func checkPage(read eval.Read, page participant.Page) error {
	if page.Err != nil {
		return page.Err
	}
	if len(page.Rows) > read.Span.Limit || page.More && len(page.Rows) == 0 {
		return participant.Refuse("it answered a read of %s with a page of the wrong length", read.Table.Name)
	}
	for _, row := range page.Rows {
		if len(row) != len(read.Table.Columns) {
			return participant.Refuse("it answered a read of %s with a row of the wrong width", read.Table.Name)
		}
	}
	return nil
}

func (s *scope) releaseLocks() {
	if s.unlock != nil {
		s.unlock()
		s.unlock = nil
	}
}

func (s *scope) release() {
	s.releaseLocks()
	for store := range s.tables {
		store.load.free(s.weight)
	}
	clear(s.tables)
}
