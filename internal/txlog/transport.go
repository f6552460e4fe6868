package txlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/lockstep-tx/lockstep/internal/wire"
)

const (
	// transportTimeout bounds one call to a peer.
	transportTimeout = 10 * time.Second
	redialInterval   = 50 * time.Millisecond
	connsPerPeer     = 3
)

// transport is Raft's own, without two shortcuts that are not safe.
type transport struct{ *raft.NetworkTransport }

func newTransport(stream streams, peers members, logger hclog.Logger) transport {
	return transport{raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: stream, ServerAddressProvider: peers, Logger: logger, MaxPool: connsPerPeer, Timeout: transportTimeout,
		// Raft's pipeline can deadlock when a follower rejects an entry while two more
		// are sent, which ends replication to it for good. One entry is in flight anyway.
		MaxRPCsInFlight: 1,
	})}
}

// SetHeartbeatHandler leaves heartbeats to Raft's main loop. Handled beside it, one
// could change the term under a leader that is stamping an entry, or write the term
// to a file that Close has closed.
func (transport) SetHeartbeatHandler(func(raft.RPC)) {}

// whileWriting runs a write of the main loop, and meanwhile answers the heartbeats of the
// term that it is for, changing nothing. Or one slow sync would cost the leader its lease.
func (t transport) whileWriting(term uint64, write func() error) error {
	t.NetworkTransport.SetHeartbeatHandler(func(call raft.RPC) {
		if call.Command.(*raft.AppendEntriesRequest).Term == term {
			call.Respond(&raft.AppendEntriesResponse{Term: term, Success: true}, nil)
		} else {
			call.Respond(&raft.AppendEntriesResponse{}, errors.New("the node is writing entries of another term"))
		}
	})
	defer t.NetworkTransport.SetHeartbeatHandler(nil)
	return write()
}

// streams gives Raft the connections of a [Config].
type streams struct {
	net.Listener
	ctx  context.Context
	dial wire.Dialer
}

// Dial keeps trying until its time is up. Raft doubles its pause after every
// failed call, so quick failures would soon leave a restarted peer waiting for
// many seconds, in which the cluster cannot survive another fault.
func (s streams) Dial(addr raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	for {
		conn, err := s.dial(ctx, string(addr))
		if err == nil {
			// Raft's shutdown waits for its calls, which a frozen peer never answers.
			return wire.CloseWith(s.ctx, conn), nil
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(redialInterval):
		}
	}
}

// Member is a node of the cluster.
type Member struct {
	ID      string
	Address string
}

// members lets the addresses given at start override those in the log, so that
// a node can move.
type members []Member

func (m members) find(id string) (Member, bool) {
	if i := slices.IndexFunc(m, func(member Member) bool { return member.ID == id }); i >= 0 {
		return m[i], true
	}
	return Member{}, false
}

func (m members) ServerAddr(id raft.ServerID) (raft.ServerAddress, error) {
	member, found := m.find(string(id))
	if !found {
		return "", fmt.Errorf("node %s is not among the peers", id)
	}
	return raft.ServerAddress(member.Address), nil
}

func (m members) configuration() raft.Configuration {
	var c raft.Configuration
	for _, member := range m {
		c.Servers = append(c.Servers, raft.Server{ID: raft.ServerID(member.ID), Address: raft.ServerAddress(member.Address)})
	}
	return c
}

// raftLogger passes on Raft's warnings, but for those that repeat several times
// a second while a peer is down. A failed heartbeat says the same, more slowly.
func raftLogger(ctx context.Context, logger *slog.Logger) hclog.Logger {
	repeating := []string{
		"failed to contact", "failed to make requestVote RPC", "failed to appendEntries to",
		"Election timeout reached, restarting election",
	}
	return hclog.New(&hclog.LoggerOptions{
		Name: "raft", Level: hclog.Warn, DisableTime: true,
		Output: slog.NewLogLogger(logger.Handler(), slog.LevelWarn).Writer(),
		Exclude: func(_ hclog.Level, message string, _ ...any) bool {
			return ctx.Err() != nil || slices.Contains(repeating, message)
		},
	})
}
