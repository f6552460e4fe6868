package remote_test

import (
	"errors"
	"net"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/participant/bolt"
	"github.com/lockstep-tx/lockstep/participant/participanttest"
	"github.com/lockstep-tx/lockstep/participant/remote"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newServer(handler http.Handler) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{Handler: handler, Protocols: &protocols}
}

// serve serves on a loopback port until stop is called or the test ends.
func serve(t *testing.T, handler http.Handler) (addr string, stop func() error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := newServer(handler)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String(), server.Close
}

// served is a client that takes its server down with it.
type served struct {
	*remote.Store
	stop func() error
	file *bolt.Store
}

func (s served) Close() error { return errors.Join(s.Store.Close(), s.stop(), s.file.Close()) }

func TestContract(t *testing.T) {
	participanttest.Run(t, participanttest.Harness{New: func(t *testing.T) func() (participant.Participant, error) {
		path := filepath.Join(t.TempDir(), "store.db")
		return func() (participant.Participant, error) {
			file, err := bolt.Open(path)
			if err != nil {
				return nil, err
			}
			addr, stop := serve(t, remote.Handler(file))
			return served{remote.Open(addr, nil), stop, file}, nil
		}
	}})
}
