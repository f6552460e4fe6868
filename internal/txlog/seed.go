package txlog

import (
	"errors"
	"fmt"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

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
	if err := readNumber(storage, incarnationKey, &self.Incarnation); err != nil {
		return err
	}
	_, addresses := raft.NewInmemTransport("") // which only spells them
	sink, err := snapshots.Create(raft.SnapshotVersionMax, 1, 1, Members{self}.configuration(), 1, addresses)
	if err != nil {
		return err
	}
	if err := s.image().Persist(sink); err != nil {
		return err
	}
	if err := storage.SetUint64(termKey, 1); err != nil {
		return err
	}
	return bind(storage, s.cluster, 1)
}
