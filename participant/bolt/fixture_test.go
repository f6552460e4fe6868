package bolt

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/schema/value"
)

// fixture is a store with one table, t, whose inside a test may look at.
type fixture struct {
	*Store
	tb  testing.TB
	seq uint64
}

func newFixture(tb testing.TB, ddl string) *fixture {
	s, err := Open(filepath.Join(tb.TempDir(), "store.db"))
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, s.Close()) })
	_, err = s.Define(tb.Context(), ddl)
	require.NoError(tb, err)
	return &fixture{Store: s, tb: tb}
}

func (f *fixture) table() *table { return f.definitions.Load().tables["t"] }

func (f *fixture) insert(key ...value.Value) participant.Write {
	return participant.Write{Table: "t", Version: f.table().Version, Key: key, Live: true}
}

func (f *fixture) chunk(writes ...participant.Write) participant.Chunk {
	f.seq++
	return participant.Chunk{Attempt: participant.Attempt{Cluster: 7, Epoch: 2, Seq: f.seq}, Writes: writes}
}

func (f *fixture) stage(writes ...participant.Write) participant.Commit {
	chunk := f.chunk(writes...)
	require.Equal(f.tb, []error{nil}, f.Prepare(f.tb.Context(), []participant.Chunk{chunk}))
	return participant.Commit{Attempt: chunk.Attempt}
}

func (f *fixture) commit(writes ...participant.Write) {
	require.Equal(f.tb, []error{nil}, f.Promote(f.tb.Context(), []participant.Commit{f.stage(writes...)}))
}

func (f *fixture) read(key ...value.Value) participant.Page {
	return f.Read(f.tb.Context(), []participant.Span{{Table: "t", Version: f.table().Version, Key: key, Limit: 1 << 20}})[0]
}

func (f *fixture) count(bucket []byte) (keys int) {
	require.NoError(f.tb, f.db.View(func(tx *bbolt.Tx) error {
		keys = tx.Bucket(bucket).Stats().KeyN
		return nil
	}))
	return keys
}

func (f *fixture) overwrite(bucket, key, data []byte) {
	require.NoError(f.tb, f.db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(bucket).Put(key, data) }))
}

// commits counts the transactions that have been written to the file.
func (f *fixture) commits() (n int) {
	require.NoError(f.tb, f.db.View(func(tx *bbolt.Tx) error {
		n = tx.ID()
		return nil
	}))
	return n
}

func id(n int) value.Value { return value.Int64(int64(n)) }
