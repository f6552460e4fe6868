package txlog

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Beside Raft's own, the stable store holds these keys.
var (
	formatKey      = []byte("lockstep.format")
	nodeKey        = []byte("lockstep.node")
	incarnationKey = []byte("lockstep.incarnation")
	clusterKey     = []byte("lockstep.cluster")
	// generationKey says which records of the journal count. It is absent until there is a journal.
	generationKey = []byte("lockstep.generation")
	// These hold indexes of the log: one at which the node was a member, and a later one at which it was not.
	sinceKey   = []byte("lockstep.since")
	removedKey = []byte("lockstep.removed")
)

// termKey is where Raft keeps its term.
var termKey = []byte("CurrentTerm")

// openStorage opens the log of a data directory, and makes sure that it is
// this node's.
func openStorage(dir, node string) (*logStore, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	db, err := raftboltdb.New(raftboltdb.Options{
		Path: filepath.Join(dir, "raft.db"),
		BoltOptions: &bbolt.Options{
			// Long enough for a process that was just killed to let go.
			Timeout: time.Second,
			// Truncation frees many pages, whose list would be rewritten by every append.
			NoFreelistSync: true,
			FreelistType:   bbolt.FreelistMapType,
		},
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("data directory %s is locked by another process: stop it, or give this node its own --dir", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("open data directory %s: %w", dir, err)
	}
	if err := claim(db, dir, node); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	storage, err := readLogStore(db, dir)
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return nil, errors.Join(fmt.Errorf("data directory %s is damaged (%w): replace this node", dir, err), db.Close())
	}
	if err == nil {
		err = storage.openJournal(dir)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open data directory %s: %w", dir, err), storage.Close())
	}
	return storage, nil
}

func claim(storage *raftboltdb.BoltStore, dir, node string) error {
	owner, err := storage.Get(nodeKey)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		if err := storage.SetUint64(formatKey, format); err != nil {
			return err
		}
		if err := storage.SetUint64(incarnationKey, rand.Uint64()|1); err != nil {
			return err
		}
		return storage.Set(nodeKey, []byte(node))
	}
	if err != nil {
		return err
	}
	if string(owner) != node {
		return fmt.Errorf("data directory %s belongs to node %s: start it with --id %[2]s, or give node %s its own --dir", dir, owner, node)
	}
	version, err := storage.GetUint64(formatKey)
	if err != nil {
		return err
	}
	return checkFormat("data directory "+dir, version)
}

// bind writes the cluster last, so that a crash leaves the directory bound or free.
func bind(storage raft.StableStore, cluster, since uint64) error {
	if err := storage.SetUint64(sinceKey, since); err != nil {
		return err
	}
	return storage.SetUint64(clusterKey, cluster)
}

// readNumber reads a key that is absent as zero.
func readNumber(storage raft.StableStore, key []byte, into *uint64) (err error) {
	if *into, err = storage.GetUint64(key); errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return nil
	}
	return err
}
