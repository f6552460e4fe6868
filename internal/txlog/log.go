// Package txlog is the replicated log of transactions, and the state that it builds:
// contexts, decisions, finishes, outcomes, idempotency keys and the catalog.
//
// Only a leader writes, through the [Epoch] that [Log.Lead] opens. No user's row
// and no secret enters the log, and no Raft type leaves this package.
package txlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/lockstep-tx/lockstep/internal/txid"
	"github.com/lockstep-tx/lockstep/internal/wire"
	"github.com/lockstep-tx/lockstep/participant"
)

// Config is what a node's log needs. Every field must be set.
type Config struct {
	ID  string
	Dir string
	// Peers includes this node. At the first start it founds the cluster.
	Peers []Member
	// Listener yields the connections that peers have made with Dial.
	Listener net.Listener
	Dial     wire.Dialer
	// Now is the wall clock. It may step: nothing depends on it for correctness.
	Now    func() time.Time
	Logger *slog.Logger
	// ElectionTimeout is the silence after which a leader is replaced.
	ElectionTimeout time.Duration
	// The retentions hold for the cluster while this node leads.
	OutcomeRetention time.Duration
	KeyRetention     time.Duration
	ImportRetention  time.Duration
	// SnapshotEntries is how many entries make a snapshot due. Half as many are
	// kept behind it, for followers that lag.
	SnapshotEntries uint64
	// OnEntry is told how many decisions each entry from this node holds.
	OnEntry func(decisions int)
	// OnRestore is called when the state has been replaced by the leader's snapshot.
	OnRestore func()
	// Disk stands in for each write of entries, which it makes by calling write.
	Disk func(write func() error) error
}

const (
	cachedEntries = 256
	keptSnapshots = 2
)

// Log is one node's replica.
type Log struct {
	config    Config
	ctx       context.Context
	stop      context.CancelCauseFunc
	raft      *raft.Raft
	storage   *raftboltdb.BoltStore
	transport transport
	machine   *machine
	// writers counts the goroutines that may be waiting for Raft to apply an entry.
	writers sync.WaitGroup
	// watching ends the watcher, which Raft needs until it has shut down.
	watching chan struct{}
	watcher  sync.WaitGroup

	mu sync.Mutex
	// term lasts while Raft holds this node to be the leader.
	term    context.Context
	changed chan struct{}
}

// ErrClosed is the cause of a log's end after [Log.Close].
var ErrClosed = errors.New("the node is shutting down")

// Open starts a replica, and founds the cluster if the directory is new.
func Open(config Config) (*Log, error) {
	storage, err := openStorage(config.Dir, config.ID)
	if err != nil {
		return nil, err
	}
	l := &Log{config: config, storage: storage, watching: make(chan struct{}), changed: make(chan struct{})}
	l.ctx, l.stop = context.WithCancelCause(context.Background())
	l.machine = &machine{state: newState(), halt: l.stop}
	if err := l.start(); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *Log) start() error {
	logger := raftLogger(l.ctx, l.config.Logger)
	peers := members(l.config.Peers)
	l.transport = newTransport(streams{Listener: l.config.Listener, ctx: l.ctx, dial: l.config.Dial}, peers, logger)
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(l.config.Dir, keptSnapshots, logger)
	if err != nil {
		return err
	}
	entries, err := raft.NewLogCache(cachedEntries, &entryFile{LogStore: l.storage, log: l})
	if err != nil {
		return err
	}

	leading := make(chan bool)
	settings := raft.DefaultConfig()
	settings.LocalID, settings.Logger, settings.NotifyCh = raft.ServerID(l.config.ID), logger, leading
	settings.HeartbeatTimeout = l.config.ElectionTimeout
	settings.ElectionTimeout = l.config.ElectionTimeout
	settings.LeaderLeaseTimeout = l.config.ElectionTimeout
	settings.SnapshotInterval = time.Second
	settings.SnapshotThreshold, settings.TrailingLogs = l.config.SnapshotEntries, l.config.SnapshotEntries/2

	founded, err := raft.HasExistingState(entries, l.storage, snapshots)
	if err == nil && !founded {
		err = raft.BootstrapCluster(settings, entries, l.storage, snapshots, l.transport, peers.configuration())
	}
	if err == nil {
		l.raft, err = raft.NewRaft(settings, l.machine, entries, l.storage, snapshots, l.transport)
	}
	if err != nil {
		// Raft does not pass on why the machine refused a snapshot.
		return fmt.Errorf("start the log in %s: %w", l.config.Dir, cmp.Or(context.Cause(l.ctx), err))
	}

	l.machine.onRestore.Store(&l.config.OnRestore)

	// One pending observation is enough, as the watcher's readers ask Raft afresh.
	observations := make(chan raft.Observation, 1)
	l.raft.RegisterObserver(raft.NewObserver(observations, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	}))
	l.watcher.Go(func() { l.watch(leading, observations) })
	return l.checkMembers()
}

// checkMembers refuses peers other than those with which the cluster was founded.
func (l *Log) checkMembers() error {
	var logged, given []string
	for _, server := range l.raft.GetConfiguration().Configuration().Servers {
		logged = append(logged, string(server.ID))
	}
	for _, peer := range l.config.Peers {
		given = append(given, peer.ID)
	}
	slices.Sort(logged)
	slices.Sort(given)
	if !slices.Equal(logged, given) {
		return fmt.Errorf("data directory %s belongs to a cluster of %s, but --peers names %s: list the same nodes",
			l.config.Dir, strings.Join(logged, ", "), strings.Join(given, ", "))
	}
	return nil
}

// watch follows Raft's leadership, and announces each change.
func (l *Log) watch(leading <-chan bool, observations <-chan raft.Observation) {
	endTerm := context.CancelFunc(func() {})
	defer func() { endTerm() }()
	for {
		select {
		case <-l.watching:
			return
		case <-observations:
			l.mu.Lock()
		case leads := <-leading:
			l.mu.Lock()
			endTerm()
			if leads {
				endTerm = l.beginTerm()
			}
		}
		close(l.changed)
		l.changed = make(chan struct{})
		l.mu.Unlock()
	}
}

func (l *Log) beginTerm() (end context.CancelFunc) {
	l.term, end = context.WithCancel(l.ctx)
	return end
}

// Leader returns the node that this one follows or is, if any, and a channel
// that is closed when that may have changed.
func (l *Log) Leader() (leader Member, known bool, changed <-chan struct{}) {
	l.mu.Lock()
	changed = l.changed
	l.mu.Unlock()
	_, id := l.raft.LeaderWithID()
	leader, known = members(l.config.Peers).find(string(id))
	return leader, known, changed
}

// Members returns the nodes of the cluster as this replica knows them, in the order of their ids.
func (l *Log) Members() []Member {
	return slices.SortedFunc(slices.Values(l.config.Peers), func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
}

// Role is "leader", "follower" or "candidate".
func (l *Log) Role() string { return strings.ToLower(l.raft.State().String()) }

// Applied returns the index of the last entry handed to the state.
func (l *Log) Applied() uint64 { return l.raft.AppliedIndex() }

// Cluster returns the cluster's id, which is zero before its first epoch.
func (l *Log) Cluster() uint64 { return view(l.machine, func(s *state) uint64 { return s.cluster }) }

// Sweep returns what this replica knows can be discarded, which stays true.
func (l *Log) Sweep() participant.Sweep { return view(l.machine, (*state).sweep) }

// Timestamp returns the last write timestamp that this replica knows.
func (l *Log) Timestamp() int64 { return view(l.machine, func(s *state) int64 { return s.timestamp }) }

// Catalog returns the stores as this replica knows them.
func (l *Log) Catalog() Catalog { return view(l.machine, func(s *state) Catalog { return s.catalog }) }

// Unfinished returns the transactions that this replica knows to be undecided,
// or committed and not finished, oldest first.
func (l *Log) Unfinished() []Context { return view(l.machine, (*state).contexts) }

// Lookup returns what this replica knows of an id. A final state is true
// wherever it is read; any other may be out of date.
func (l *Log) Lookup(id txid.ID) Verdict {
	return view(l.machine, func(s *state) Verdict { return s.lookup(id) })
}

// KeyUsed reports whether this replica knows of a commit under key.
func (l *Log) KeyUsed(key Key) bool {
	return view(l.machine, func(s *state) bool { _, used := s.keys.get(key); return used })
}

// Keys returns the number of idempotency keys in memory.
func (l *Log) Keys() int { return view(l.machine, func(s *state) int { return s.keys.count }) }

// Context ends when the log is closed or cannot go on, with the cause.
func (l *Log) Context() context.Context { return l.ctx }

// Close stops the replica.
func (l *Log) Close() error {
	l.mu.Lock()
	l.stop(ErrClosed)
	l.mu.Unlock()
	// Raft never answers an entry that is committed but not applied when it shuts
	// down, so the writers go first.
	l.writers.Wait()
	var err error
	if l.raft != nil {
		err = l.raft.Shutdown().Error()
	}
	close(l.watching)
	l.watcher.Wait()
	l.transport.CloseStreams()
	return errors.Join(err, l.transport.Close(), l.storage.Close())
}
