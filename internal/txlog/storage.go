package txlog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Beside Raft's own, the stable store holds these keys.
var (
	formatKey = []byte("lockstep.format")
	nodeKey   = []byte("lockstep.node")
)

// openStorage opens the log file of a data directory, and makes sure that it is
// this node's.
func openStorage(dir, node string) (*raftboltdb.BoltStore, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	storage, err := raftboltdb.New(raftboltdb.Options{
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
	if err := claim(storage, dir, node); err != nil {
		return nil, errors.Join(err, storage.Close())
	}
	return storage, nil
}

func claim(storage *raftboltdb.BoltStore, dir, node string) error {
	owner, err := storage.Get(nodeKey)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		if err := storage.SetUint64(formatKey, format); err != nil {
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
