package remote_test

import (
	"net/http"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/participant/bolt"
	"github.com/lockstep-tx/lockstep/participant/remote"
)

func TestAnotherStoreAtTheAddressTakesNoCall(t *testing.T) {
	var files [2]*bolt.Store
	var handlers [2]http.Handler
	for i := range files {
		file, err := bolt.Open(filepath.Join(t.TempDir(), "store.db"))
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, file.Close()) })
		files[i], handlers[i] = file, remote.Handler(file)
	}
	var current atomic.Int32
	addr, _ := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handlers[current.Load()].ServeHTTP(w, r) }))
	store := open(t, addr)
	first, err := store.Describe(t.Context())
	require.NoError(t, err)
	chunks := []participant.Chunk{{Attempt: participant.Attempt{Cluster: 1, Epoch: 1, Seq: 1}}}

	current.Store(1)
	second, err := store.Describe(t.Context())
	require.NoError(t, err)
	require.NotEqual(t, first.ID, second.ID)
	require.ErrorContains(t, store.Prepare(t.Context(), chunks)[0], "another store")
	staged, err := files[1].Staged(t.Context())
	require.NoError(t, err)
	require.Empty(t, staged)

	current.Store(0)
	require.NoError(t, store.Prepare(t.Context(), chunks)[0])
}
