package txlog

import (
	"fmt"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// entryFile stops the node at the first write that fails.
//
// Raft would go on, believing that nothing was written. But a write can fail after
// its entries have reached the file, and a restart would then find them behind
// newer ones. Until then the node would also keep winning elections that it cannot use.
type entryFile struct {
	raft.LogStore
	log    *Log
	failed atomic.Pointer[error]
}

func (f *entryFile) write(write func() error) error {
	if err := f.failed.Load(); err != nil {
		return *err
	}
	err := f.log.config.Disk(write)
	if err != nil {
		err = fmt.Errorf("the log in %s cannot be written: %w: mend the disk, and start the node again", f.log.config.Dir, err)
		f.failed.Store(&err)
		f.log.stop(err)
	}
	return err
}

func (f *entryFile) StoreLog(entry *raft.Log) error { return f.StoreLogs([]*raft.Log{entry}) }

func (f *entryFile) StoreLogs(entries []*raft.Log) error {
	return f.log.transport.whileWriting(entries[len(entries)-1].Term, func() error {
		return f.write(func() error { return f.LogStore.StoreLogs(entries) })
	})
}

func (f *entryFile) DeleteRange(first, last uint64) error {
	return f.write(func() error { return f.LogStore.DeleteRange(first, last) })
}
