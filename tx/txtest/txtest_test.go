package txtest_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lockstep-tx/lockstep/tx"
	"github.com/lockstep-tx/lockstep/tx/txtest"
)

const ddl = "CREATE TABLE rows (id int PRIMARY KEY)"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestFaultsComeInOrderAndSpareCommitsThatOnlyRead(t *testing.T) {
	cluster := txtest.New(t, txtest.Stores{"a": ddl, "b": ddl})
	for _, fault := range []txtest.Fault{txtest.Conflict, txtest.Unknown, txtest.UnknownAborted} {
		cluster.FailNextCommit(fault)
	}
	for id, want := range []struct {
		commit, read error
		unknown      bool
	}{
		{commit: tx.ErrConflict, read: tx.ErrNotFound},
		{unknown: true},
		{unknown: true, read: tx.ErrNotFound},
		{},
	} {
		row, write, read := tx.Row{"id": id}, tx.Begin(cluster.Client()), tx.Begin(cluster.Client())
		write.Put("a.rows", row)
		write.Put("b.rows", row)
		if _, err := write.Commit(t.Context()); want.unknown {
			require.ErrorAs(t, err, new(*tx.UnknownError), id)
		} else {
			require.ErrorIs(t, err, want.commit, id)
		}
		require.ErrorIs(t, read.Get(t.Context(), "a.rows", row, new(tx.Row)), want.read, id)
		require.ErrorIs(t, read.Get(t.Context(), "b.rows", row, new(tx.Row)), want.read, id)
		_, err := read.Commit(t.Context())
		require.NoError(t, err, id)
	}
}

// doomed is a test whose failure is expected.
type doomed struct {
	testing.TB
	failure chan string
}

func (d doomed) Fatalf(format string, args ...any) {
	d.failure <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestBadDDLFailsTheTestWithItsPlace(t *testing.T) {
	d := doomed{t, make(chan string, 1)}
	go func() {
		defer close(d.failure)
		txtest.New(d, txtest.Stores{"shop": "\nCREATE TABLE t (id itn PRIMARY KEY)"})
	}()
	require.Contains(t, <-d.failure, "store shop: 2:20: ")
}
