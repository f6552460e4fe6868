package txlog

import (
	"errors"
	"fmt"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// termKey is where Raft keeps its term in the stable store.
var termKey = []byte("CurrentTerm")

// seed writes a new data directory, whose node is the only member of a cluster that
// starts from a state. That cluster has the state's id, which no other may ever have had.
func seed(dir string, self Member, s *state) (err error) {
	storage, err := openStorage(dir, self.ID)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, storage.Close()) }()
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	if used, err := raft.HasExistingState(storage, storage, snapshots); err != nil {
		return err
	} else if used {
		return fmt.Errorf("data directory %s holds a log already: choose an empty one", dir)
	}
	_, addresses := raft.NewInmemTransport("") // which only spells them
	sink, err := snapshots.Create(raft.SnapshotVersionMax, 1, 1, members{self}.configuration(), 1, addresses)
	if err != nil {
		return err
	}
	if err := s.image().Persist(sink); err != nil {
		return err
	}
	return storage.SetUint64(termKey, 1)
}
