package cassandra

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lockstep-tx/lockstep/internal/codec"
	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/participant/internal/rules"
	"github.com/lockstep-tx/lockstep/schema"
)

// fetchChunks bounds the records in one answer from the server.
const fetchChunks = 128

// Promote reads each chunk back from staging and writes it to the tables.
func (s *Store) Promote(ctx context.Context, commits []participant.Commit) []error {
	errs := make([]error, len(commits))
	current := sync.OnceValues(func() (*catalog, error) { return s.currentCatalog(ctx) })
	var checking sync.WaitGroup
	checking.Go(func() { _, _ = current() }) // side by side with the first fetch
	defer checking.Wait()

	groups := groupByBucket(undecided(errs), fetchChunks, func(i int) (bucket, int) {
		return idOf(commits[i].Attempt, 0).bucket(), 1
	})
	forEach(len(groups), parallelGroups, func(g int) {
		items := groups[g].items
		ids := codec.Each(items, func(i int) chunkID { return idOf(commits[i].Attempt, commits[i].Index) })
		marked := make(chan error, 1)
		go func() { marked <- s.markBegun(ctx, ids) }()
		rows, err := s.fetch(ctx, groups[g].bucket, ids)
		var c *catalog
		if err = cmp.Or(err, <-marked); err == nil {
			c, err = current()
		}
		forEach(len(items), fetchChunks, func(n int) {
			i := items[n]
			if errs[i] = err; err == nil {
				errs[i] = s.promote(ctx, c, commits[i], rows[ids[n]])
			}
		})
	})
	return errs
}

func (s *Store) promote(ctx context.Context, c *catalog, commit participant.Commit, row stagedRow) error {
	if row.record == nil {
		return participant.ErrLost
	}
	chunk, err := codec.UnmarshalStaged(row.record)
	switch {
	case err != nil:
		return err
	case chunk.Attempt != commit.Attempt:
		return participant.ErrLost
	case row.marks.doneAt(commit.Timestamp):
		return nil
	}

	p := promotion{Store: s, id: idOf(commit.Attempt, commit.Index), timestamp: commit.Timestamp, marks: row.marks}
	for i := range chunk.Writes {
		w := &chunk.Writes[i]
		if err := rules.CheckPromote(c.definition(w.Table), w); err != nil {
			return err
		}
		t := c.tables[w.Table]
		if slices.ContainsFunc(w.Cells, func(cell participant.Cell) bool { return t.hides(cell, commit.Timestamp) }) {
			return participant.ErrRestamp
		}
		if t.HasCounters() {
			p.counters = append(p.counters, rowWrite{t, w})
		} else {
			p.rows = append(p.rows, rowWrite{t, w})
			p.lists = p.lists || slices.ContainsFunc(w.Cells, t.appendsToList)
		}
	}
	if p.lists || len(p.counters) > 0 {
		return p.applyOnce(ctx)
	}
	return p.writeRows(ctx)
}

// promotion is one try at promoting one chunk.
type promotion struct {
	*Store
	id        chunkID
	timestamp int64
	// counters holds the writes to tables of counters, and rows the others.
	rows, counters []rowWrite
	// lists says that repeating rows at one timestamp would double a list.
	lists bool
	// marks is what the staging row is expected to hold.
	marks marks
}

type rowWrite struct {
	table *table
	*participant.Write
}

// hides reports whether the cell's column was dropped after timestamp and added
// again. Cassandra would accept the value and never show it.
func (t *table) hides(cell participant.Cell, timestamp int64) bool {
	dropped, ok := t.dropped[cell.Column]
	return ok && cell.Value != nil && timestamp < dropped.Add(time.Millisecond).UnixMicro() // it is kept in milliseconds
}

// appendsToList reports whether Cassandra writes the cell by deleting what is
// older than it and then appending elements.
func (t *table) appendsToList(cell participant.Cell) bool {
	const countBytes = 4
	if len(cell.Value) <= countBytes {
		return false
	}
	typ := &t.Columns[t.Index(cell.Column)].Type
	return typ.Kind == schema.List && !typ.Frozen
}
