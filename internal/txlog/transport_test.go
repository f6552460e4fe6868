package txlog

import (
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/internal/wire"
)

func TestHeartbeatsGoThroughRaftsMainLoop(t *testing.T) {
	config := alone(t, t.TempDir())
	peer := newTransport(streams{Listener: config.Listener, ctx: t.Context(), dial: wire.DialTCP}, config.Peers, hclog.NewNullLogger())
	defer func() { require.NoError(t, peer.Close()) }()

	peer.SetHeartbeatHandler(func(call raft.RPC) { call.Respond(&raft.AppendEntriesResponse{}, nil) })
	go func() {
		select {
		case call := <-peer.Consumer():
			call.Respond(&raft.AppendEntriesResponse{Success: true}, nil)
		case <-t.Context().Done():
		}
	}()
	heartbeat := raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{Addr: []byte("leader")}, Term: 1}
	var answer raft.AppendEntriesResponse
	require.NoError(t, peer.AppendEntries("n1", "", &heartbeat, &answer))
	require.True(t, answer.Success, "it was answered beside the main loop")
}
