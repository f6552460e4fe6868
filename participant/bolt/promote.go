package bolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/lockstep-tx/lockstep/internal/codec"
	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/participant/internal/rules"
)

// promotedMark replaces a staged record in the transaction that applies it. That
// is what makes a repeated or late promotion harmless, without any timestamp.
var promotedMark = []byte("promoted")

// errPartlyApplied rolls back a transaction in which one chunk failed halfway.
var errPartlyApplied = errors.New("a chunk was partly applied")

// Promote applies the chunks and marks them promoted, in one transaction.
func (s *Store) Promote(ctx context.Context, commits []participant.Commit) []error {
	results := make([]error, len(commits))
	for {
		// bbolt has no savepoints, so a chunk is undone by starting again without it.
		err := s.update(ctx, func(tx *bbolt.Tx) (bool, error) { return s.promote(tx, commits, results) })
		if !errors.Is(err, errPartlyApplied) {
			return orFailure(results, err)
		}
	}
}

// promote applies each commit that has not failed yet, and notes failures in results.
func (s *Store) promote(tx *bbolt.Tx, commits []participant.Commit, results []error) (changed bool, _ error) {
	tables, staged, rows := s.definitions.Load().tables, tx.Bucket(stagedBucket), newWriter(tx)
	var buffer stagedKey
	for i, commit := range commits {
		key := buffer.set(commit.Attempt, commit.Index)
		record := staged.Get(key)
		if results[i] != nil || bytes.Equal(record, promotedMark) {
			continue
		}
		var writes []participant.Write
		if writes, results[i] = stagedWrites(tables, commit, record); results[i] != nil {
			continue
		}
		for j := range writes {
			if results[i] = rows.apply(tables[writes[j].Table], &writes[j]); results[i] != nil {
				return false, errPartlyApplied
			}
		}
		if err := staged.Put(key, promotedMark); err != nil {
			return false, err
		}
		changed = true
	}
	reclaimed, err := rows.reclaim()
	return changed || reclaimed, err
}

// stagedWrites returns the writes of a staged record, if all of them can be applied.
func stagedWrites(tables map[string]*table, commit participant.Commit, record []byte) ([]participant.Write, error) {
	if record == nil {
		return nil, fmt.Errorf("%w: chunk %d of attempt %s is not on record", participant.ErrLost, commit.Index, commit.Attempt)
	}
	chunk, err := codec.UnmarshalStaged(record)
	if err != nil {
		return nil, err
	}
	for i := range chunk.Writes {
		w := &chunk.Writes[i]
		if err := rules.CheckPromote(tables[w.Table].definition(), w); err != nil {
			return nil, err
		}
	}
	return chunk.Writes, nil
}
