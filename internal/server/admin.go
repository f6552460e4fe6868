package server

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/lockstep-tx/lockstep/internal/codec"
	"github.com/lockstep-tx/lockstep/internal/txlog"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
	"github.com/lockstep-tx/lockstep/proto/lockstep/v1/lockstepv1connect"
)

const pingTimeout = time.Second

type adminService struct{ *server }

func (s adminService) Ping(context.Context, *connect.Request[pb.PingRequest]) (*connect.Response[pb.Node], error) {
	return respond(s.self(), nil)
}

func (s adminService) self() *pb.Node {
	return &pb.Node{Id: s.ID, Address: s.Raft.Addr().String(), Role: s.Log.Role(), Applied: s.Log.Applied(), Version: s.Version}
}

func (s adminService) ping(ctx context.Context, peer txlog.Member) *pb.Node {
	if peer.ID == s.ID {
		return s.self()
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	client := lockstepv1connect.NewAdminServiceClient(&http.Client{Transport: s.peers}, "http://"+peer.Address)
	response, err := client.Ping(ctx, connect.NewRequest(&pb.PingRequest{}))
	if err != nil || response.Msg.GetId() != peer.ID {
		return &pb.Node{Id: peer.ID, Address: peer.Address, Role: "unreachable"}
	}
	return response.Msg
}

func (s adminService) Status(ctx context.Context, _ *connect.Request[pb.StatusRequest]) (*connect.Response[pb.StatusResponse], error) {
	status := &pb.StatusResponse{Nodes: make([]*pb.Node, len(s.Peers))}
	if cluster := s.Log.Cluster(); cluster != 0 {
		status.Cluster = fmt.Sprintf("%016x", cluster)
	}
	var pings sync.WaitGroup
	for i, peer := range s.Peers {
		pings.Go(func() { status.Nodes[i] = s.ping(ctx, peer) })
	}
	var err error
	if leader := leaderOf(ctx); leader != nil {
		status.Leader = s.ID
		err = leader.Status(ctx, status)
	} else {
		status.Unfinished = uint32(len(s.Log.Unfinished()))
		status.Stores = codec.Each(s.Log.Catalog().Stores, func(store txlog.Store) *pb.Store {
			return &pb.Store{Name: store.Name, Url: store.URL, State: "unknown"}
		})
	}
	pings.Wait()
	return respond(status, err)
}

func (adminService) AddStore(ctx context.Context, r *connect.Request[pb.AddStoreRequest]) (*connect.Response[pb.Store], error) {
	return respond(leaderOf(ctx).AddStore(ctx, r.Msg.GetName(), r.Msg.GetUrl()))
}

func (adminService) RemoveStore(ctx context.Context, r *connect.Request[pb.RemoveStoreRequest]) (*connect.Response[pb.RemoveStoreResponse], error) {
	return respond(&pb.RemoveStoreResponse{}, leaderOf(ctx).RemoveStore(ctx, r.Msg.GetName()))
}

func (adminService) ApplySchema(ctx context.Context, r *connect.Request[pb.ApplySchemaRequest]) (*connect.Response[pb.ApplySchemaResponse], error) {
	definitions, err := leaderOf(ctx).ApplySchema(ctx, r.Msg.GetStore(), r.Msg.GetDdl(), r.Msg.GetCql())
	return respond(&pb.ApplySchemaResponse{Definitions: definitions}, err)
}

func (adminService) ListTables(ctx context.Context, r *connect.Request[pb.ListTablesRequest]) (*connect.Response[pb.ListTablesResponse], error) {
	tables, err := leaderOf(ctx).Tables(ctx, r.Msg.GetStore())
	return respond(&pb.ListTablesResponse{Tables: tables}, err)
}

func (adminService) AddSharding(ctx context.Context, r *connect.Request[pb.Sharding]) (*connect.Response[pb.Sharding], error) {
	return respond(leaderOf(ctx).AddSharding(ctx, r.Msg))
}

func (adminService) ListShardings(ctx context.Context, _ *connect.Request[pb.ListShardingsRequest]) (*connect.Response[pb.ListShardingsResponse], error) {
	shardings, err := leaderOf(ctx).Shardings()
	return respond(&pb.ListShardingsResponse{Shardings: shardings}, err)
}

func (adminService) RemoveSharding(ctx context.Context, r *connect.Request[pb.RemoveShardingRequest]) (*connect.Response[pb.RemoveShardingResponse], error) {
	return respond(&pb.RemoveShardingResponse{}, leaderOf(ctx).RemoveSharding(r.Msg.GetTable()))
}

func (adminService) CheckSharding(ctx context.Context, r *connect.Request[pb.CheckShardingRequest]) (*connect.Response[pb.CheckShardingResponse], error) {
	return respond(leaderOf(ctx).CheckSharding(ctx, r.Msg))
}

func (adminService) Plan(ctx context.Context, r *connect.Request[pb.PlanRequest]) (*connect.Response[pb.PlanResponse], error) {
	return respond(leaderOf(ctx).Plan(ctx, r.Msg))
}

func (adminService) ListTransactions(ctx context.Context, _ *connect.Request[pb.ListTransactionsRequest]) (*connect.Response[pb.ListTransactionsResponse], error) {
	transactions, err := leaderOf(ctx).Transactions()
	return respond(&pb.ListTransactionsResponse{Transactions: transactions}, err)
}

func (adminService) ShowTransaction(ctx context.Context, r *connect.Request[pb.ShowTransactionRequest]) (*connect.Response[pb.Transaction], error) {
	return respond(leaderOf(ctx).Show(r.Msg.GetId()))
}

func (adminService) RetryTransaction(ctx context.Context, r *connect.Request[pb.RetryTransactionRequest]) (*connect.Response[pb.Transaction], error) {
	return respond(leaderOf(ctx).Retry(ctx, r.Msg.GetId()))
}
