package oracle_test

import (
	"context"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/internal/clustertest"
	"github.com/lockstep-tx/lockstep/internal/node"
	"github.com/lockstep-tx/lockstep/internal/testenv"
	"github.com/lockstep-tx/lockstep/internal/txlog"
	"github.com/lockstep-tx/lockstep/internal/wire"
	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/participant/bolt"
	"github.com/lockstep-tx/lockstep/tx"
)

// cluster has one store, with no tables yet.
type cluster struct {
	client *tx.Client
	admin  *wire.Client
	direct participant.Participant
	sql    bool
	// imports has an import follow each transaction.
	imports bool
	// lifts has writes to modelled tables follow each, and counts them.
	lifts *coverage
}

func onCassandra(t *testing.T) cluster { return onServer(t, testenv.Cassandra(t), false) }

func onSQL(database func(testing.TB) string) func(*testing.T) cluster {
	return func(t *testing.T) cluster { return onServer(t, database(t), true) }
}

func onServer(t *testing.T, url string, sql bool) cluster {
	c := clustertest.New(t, clustertest.Config{
		Stores:   map[string]string{store: url},
		Settings: node.Settings{StoreTimeout: clustertest.Patience},
	})
	return cluster{client: c.Client, admin: c.Wire, direct: c.Stores[store].Direct, sql: sql}
}

// onBolt starts a lone node, since a long run needs thousands of clusters.
func onBolt(t *testing.T) cluster {
	direct, err := bolt.Open(filepath.Join(t.TempDir(), "store.db"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, direct.Close()) })

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	addr := listener.Addr().String()
	n, err := node.New(node.Config{
		ID: "n1", Dir: t.TempDir(), Listener: listener, Peers: []txlog.Member{{ID: "n1", Address: addr}},
		Settings:  node.Settings{ElectionTimeout: 20 * time.Millisecond},
		OpenStore: func(context.Context, string) (participant.Participant, error) { return borrowed{direct}, nil },
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, n.Close()) })

	admin, err := wire.NewClient([]string{addr}, clustertest.Patience, wire.DialTCP)
	require.NoError(t, err)
	t.Cleanup(admin.Close)
	_, err = admin.AddStore(t.Context(), store, store)
	require.NoError(t, err)

	client, err := tx.Dial(t.Context(), tx.Config{Addrs: []string{addr}, Timeout: clustertest.Patience})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return cluster{client: client, admin: admin, direct: direct}
}

// borrowed is a store that outlives the leader's use of it.
type borrowed struct{ participant.Participant }

func (borrowed) Close() error { return nil }
