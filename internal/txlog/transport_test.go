package txlog

import (
	"context"
	"net"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

func TestHeartbeatsGoThroughRaftsMainLoop(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	dial := func(ctx context.Context, addr string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	peers := members{{ID: "n1", Address: listener.Addr().String()}}
	peer := newTransport(streams{Listener: listener, ctx: t.Context(), dial: dial}, peers, hclog.NewNullLogger())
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
