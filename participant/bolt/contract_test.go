package bolt_test

import (
	"path/filepath"
	"testing"

	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/participant/bolt"
	"github.com/lockstep-tx/lockstep/participant/participanttest"
)

func TestContract(t *testing.T) {
	participanttest.Run(t, participanttest.Harness{New: func(t *testing.T) func() (participant.Participant, error) {
		path := filepath.Join(t.TempDir(), "store.db")
		return func() (participant.Participant, error) { return bolt.Open(path) }
	}})
}
