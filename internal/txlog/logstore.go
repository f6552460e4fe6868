package txlog

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// logStore is raft.db with a journal in front of its entries. A write to bbolt takes two syncs
// and several pages, and one to the journal one of each. A full journal is folded into raft.db.
type logStore struct {
	*raftboltdb.BoltStore
	// tail holds the journal's entries, whose indexes are consecutive. They are in raft.db
	// before they leave it, so a reader that looks here first misses none.
	tail atomic.Pointer[[]*raft.Log]

	writing sync.Mutex
	journal journal
}

// readLogStore returns a store that can only be read.
func readLogStore(db *raftboltdb.BoltStore, dir string) (*logStore, error) {
	s := &logStore{BoltStore: db}
	var tail []*raft.Log
	err := readNumber(db, generationKey, &s.journal.generation)
	if err == nil && s.journal.generation != 0 {
		tail, err = readJournal(dir, s.journal.generation)
	}
	s.tail.Store(&tail)
	return s, err
}

// openJournal lets the store be written. It folds what it has read, which a killed process may not have synced.
func (s *logStore) openJournal(dir string) (err error) {
	if s.journal.generation == 0 {
		if err := createJournal(dir); err != nil {
			return err
		}
		// Neither another node's journal nor the bytes of an old entry will pass for a record.
		s.journal.generation = rand.Uint64() / 2
	}
	if s.journal.file, err = os.OpenFile(filepath.Join(dir, journalName), os.O_WRONLY, 0); err != nil {
		return err
	}
	return s.fold(nil)
}

// fold moves the tail and further entries to raft.db, and then empties the journal. After
// a crash in between, the same tail is moved again.
func (s *logStore) fold(further []*raft.Log) error {
	if entries := slices.Concat(*s.tail.Load(), further); len(entries) > 0 {
		if err := s.BoltStore.StoreLogs(entries); err != nil {
			return err
		}
	}
	generation := s.journal.generation + 1
	if err := s.journal.mark(generation); err != nil {
		return err
	}
	if err := s.SetUint64(generationKey, generation); err != nil {
		return err
	}
	s.journal.generation, s.journal.end = generation, marksBytes
	s.tail.Store(new([]*raft.Log))
	return nil
}

func (s *logStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *logStore) StoreLogs(entries []*raft.Log) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if tail := *s.tail.Load(); len(tail) > 0 && entries[0].Index != tail[len(tail)-1].Index+1 { // as after a snapshot from the leader
		if err := s.fold(nil); err != nil {
			return err
		}
	}
	switch added, err := s.journal.add(entries); {
	case err != nil:
		return err
	case !added:
		return s.fold(entries)
	}
	s.tail.Store(new(append(*s.tail.Load(), entries...)))
	return nil
}

func (s *logStore) DeleteRange(first, last uint64) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.fold(nil); err != nil {
		return err
	}
	return s.BoltStore.DeleteRange(first, last)
}

func (s *logStore) GetLog(index uint64, entry *raft.Log) error {
	if tail := *s.tail.Load(); len(tail) > 0 && tail[0].Index <= index && index <= tail[len(tail)-1].Index {
		*entry = *tail[index-tail[0].Index]
		return nil
	}
	return s.BoltStore.GetLog(index, entry)
}

func (s *logStore) FirstIndex() (uint64, error) {
	tail := *s.tail.Load()
	first, err := s.BoltStore.FirstIndex()
	if len(tail) > 0 {
		first = min(cmp.Or(first, tail[0].Index), tail[0].Index)
	}
	return first, err
}

func (s *logStore) LastIndex() (uint64, error) {
	tail := *s.tail.Load()
	last, err := s.BoltStore.LastIndex()
	if len(tail) > 0 {
		last = max(last, tail[len(tail)-1].Index)
	}
	return last, err
}

func (s *logStore) Close() (err error) {
	if s.journal.file != nil {
		err = s.journal.file.Close()
	}
	return errors.Join(err, s.BoltStore.Close())
}
