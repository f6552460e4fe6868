package fault

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/internal/checkup"
	"github.com/lockstep-tx/lockstep/internal/node"
	"github.com/lockstep-tx/lockstep/internal/wire"
	"github.com/lockstep-tx/lockstep/participant"
)

// Every node of `lockstep dev` is afflicted.
func TestTheDoctorCanCheckTheStoresOfAnAfflictedNode(t *testing.T) {
	config := node.Config{OpenStore: func(context.Context, string) (participant.Participant, error) {
		return struct {
			participant.Participant
			checkup.Checker
		}{}, nil
	}}
	NewInjector(func(Event) {}).Afflict(&config, wire.DialTCP)

	visited, err := config.OpenStore(checkup.Visit(t.Context()), "a")
	require.NoError(t, err)
	require.Implements(t, (*checkup.Checker)(nil), visited)
	used, err := config.OpenStore(t.Context(), "a")
	require.NoError(t, err)
	require.IsType(t, &store{}, used)
}
