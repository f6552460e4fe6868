package txlog

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/lockstep-tx/lockstep/internal/txlog/logpb"
)

// Remains is what is left of a cluster's log: a backup, or the directory of one node.
type Remains struct {
	// AsOf is the leader's wall clock at the last that they know, or zero.
	AsOf time.Time

	state *state
	// tail holds the entries that may never have been replicated.
	tail []*logpb.Entry
}

// Cluster returns the id of the cluster that was lost.
func (r *Remains) Cluster() uint64 { return r.state.cluster }

// Catalog returns its stores.
func (r *Remains) Catalog() Catalog { return r.state.catalog }

// Unfinished counts the transactions that it had under way.
func (r *Remains) Unfinished() int { return len(r.state.unfinished) }

// ReadSurvivor reads the data directory of a node that is stopped, and changes nothing in it.
func ReadSurvivor(dir string) (_ *Remains, err error) {
	path := filepath.Join(dir, "raft.db")
	damaged := func(cause error) error {
		if errors.Is(cause, fs.ErrPermission) {
			return fmt.Errorf("open data directory %s: %w", dir, cause)
		}
		return fmt.Errorf("data directory %s is damaged (%w): use another survivor, or a backup", dir, cause)
	}
	switch file, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s is not a node's data directory: it has no raft.db", dir)
	case err == nil && file.Size() == 0:
		return nil, damaged(errors.New("raft.db is empty"))
	}
	// bbolt maps the file and trusts it, so one that is cut short or overwritten ends in a panic.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(fmt.Errorf("raft.db cannot be read: %v", cause))
		}
	}()
	storage, err := openWhole(path)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("data directory %s is in use: stop its node first, and leave it stopped", dir)
	case err != nil:
		return nil, damaged(err)
	}
	defer func() { err = errors.Join(err, storage.Close()) }()
	version, err := storage.GetUint64(formatKey)
	if err != nil {
		return nil, fmt.Errorf("%s is not a node's data directory: its raft.db has no format", dir)
	}
	if err := checkFormat("data directory "+dir, version); err != nil {
		return nil, err
	}
	r := &Remains{state: newState()}
	log, err := readLogStore(storage, dir)
	if err != nil {
		return nil, damaged(err)
	}
	applied, err := r.readSnapshot(dir)
	if err == nil {
		err = r.replay(log, applied+1)
	}
	switch {
	case err != nil:
		return nil, damaged(err)
	case r.state.cluster == 0:
		return nil, fmt.Errorf("data directory %s has never been part of a working cluster: use another survivor, or a backup", dir)
	}
	return r, nil
}

// openWhole opens a log file to read, unless it lacks some of its pages: those that are
// left may pass for a shorter log.
func openWhole(path string) (*raftboltdb.BoltStore, error) {
	options := &bbolt.Options{ReadOnly: true, Timeout: time.Second}
	db, err := bbolt.Open(path, 0, options)
	if err != nil {
		return nil, err
	}
	err = db.View(func(tx *bbolt.Tx) error {
		file, err := os.Stat(path)
		if err == nil && file.Size() < tx.Size() {
			err = fmt.Errorf("raft.db is cut short, to %d of its %d bytes", file.Size(), tx.Size())
		}
		return err
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return nil, err
	}
	return raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: options})
}

// readSnapshot takes the latest snapshot if there is one, and returns its last index.
func (r *Remains) readSnapshot(dir string) (index uint64, err error) {
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, hclog.NewNullLogger())
	if err != nil {
		return 0, err
	}
	list, err := snapshots.List()
	if err != nil || len(list) == 0 {
		return 0, err
	}
	meta, file, err := snapshots.Open(list[0].ID)
	if err != nil {
		return 0, err
	}
	r.state, err = readState(file)
	return meta.Index, errors.Join(err, file.Close())
}

// replay applies the entries that are certain. A node does not store how far its log was
// replicated. But an epoch writes one entry at a time, so one that is followed by another
// of its epoch was, and with it all before.
func (r *Remains) replay(log raft.LogStore, first uint64) error {
	last, err := log.LastIndex()
	epoch := r.state.epoch // after the tail
	for index := first; err == nil && index <= last; index++ {
		var stored raft.Log
		if err := log.GetLog(index, &stored); err != nil {
			return fmt.Errorf("entry %d: %w", index, err)
		}
		if stored.Type != raft.LogCommand {
			continue
		}
		entry, err := decodeEntry(stored.Data)
		switch {
		case err != nil:
			return fmt.Errorf("entry %d: %w", index, err)
		case entry.GetOpen() != nil:
			epoch++
		case entry.GetEpoch() != epoch:
			continue // it is void
		default:
			for _, certain := range r.tail {
				_, _ = r.state.apply(certain) // none is void
			}
			r.tail = nil
		}
		r.tail, r.AsOf = append(r.tail, entry), time.UnixMicro(entry.GetWall())
	}
	return err
}

// Found writes a new data directory for a cluster of one node, and returns the id of that.
// It uses the remains up.
func (r *Remains) Found(dir string, self Member) (cluster uint64, _ error) {
	if err := CheckVacant(dir); err != nil {
		return 0, err
	}
	cluster = rand.Uint64() | 1
	r.inherit(cluster)
	return cluster, seed(dir, self, r.state)
}

func (r *Remains) inherit(cluster uint64) {
	var commits, aborts []uint64
	for _, entry := range r.tail {
		for _, record := range entry.GetRecords() {
			switch d := record.GetDecide(); {
			case d.GetSeq() == 0:
			case d.GetReason() == 0:
				commits = append(commits, d.GetSeq())
			default:
				aborts = append(aborts, d.GetSeq())
			}
		}
	}
	r.state.inherit(cluster, commits, aborts)
}

// CheckVacant refuses a directory that holds anything.
func CheckVacant(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.Name() != "lost+found" { // which a disk of its own starts with
			return fmt.Errorf("directory %s is not empty, and recovery overwrites nothing: choose a new one", dir)
		}
	}
	return err
}
