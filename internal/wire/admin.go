package wire

import (
	"context"
	"sync"

	"connectrpc.com/connect"

	"github.com/lockstep-tx/lockstep/internal/problem"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
	"github.com/lockstep-tx/lockstep/proto/lockstep/v1/lockstepv1connect"
)

// Admin calls a method of the admin service on the leader, or on a node that
// relays to it. It may make the call more than once.
func Admin[Request, Response any](ctx context.Context, c *Client,
	method func(lockstepv1connect.AdminServiceClient, context.Context, *connect.Request[Request]) (*connect.Response[Response], error),
	request *Request,
) (response *Response, err error) {
	err = c.onLeader(ctx, func(n node) error {
		answer, err := method(n.admin, ctx, connect.NewRequest(request))
		if err == nil {
			response = answer.Msg
		}
		return err
	})
	return response, err
}

// onLeader calls the node that has the session, so that one that hangs costs no time.
func (c *Client) onLeader(ctx context.Context, call func(node) error) error {
	for retry := c.newRetry(); ; {
		s, err := retry.session(ctx)
		if err == nil {
			if err = call(s.node); err == nil {
				return nil
			}
			if cause := problem.From(err); cause.Reason != problem.NoLeader {
				return cause
			}
			err = summarize([]node{s.node}, []error{err})
		}
		if err := retry.after(ctx, err); err != nil {
			return err
		}
	}
}

// Status returns the leader's report. If there is none, it returns the error
// together with the report of a node that answered, if any did.
func (c *Client) Status(ctx context.Context) (status *pb.StatusResponse, err error) {
	err = c.onLeader(ctx, func(n node) error {
		response, err := n.admin.Status(ctx, connect.NewRequest(&pb.StatusRequest{}))
		if err != nil {
			return err
		}
		if status = response.Msg; status.GetLeader() == "" {
			return NoQuorum(len(status.GetNodes()))
		}
		return nil
	})
	if err != nil && status == nil {
		if status = c.anyStatus(ctx); status.GetLeader() != "" {
			return status, nil // it was elected just now
		}
	}
	return status, err
}

// anyStatus asks all nodes at once, and returns the first report, or nil.
func (c *Client) anyStatus(ctx context.Context) (status *pb.StatusResponse) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var first sync.Once
	var calls sync.WaitGroup
	for _, node := range c.nodes {
		calls.Go(func() {
			if response, err := node.admin.Status(ctx, connect.NewRequest(&pb.StatusRequest{})); err == nil {
				first.Do(func() { status = response.Msg })
				cancel()
			}
		})
	}
	calls.Wait()
	return status
}

// NoQuorum is the answer of a node that has waited in vain for a leader.
func NoQuorum(nodes int) error {
	return problem.New(problem.NoLeader,
		"it knows of no leader: at least %d of the %d nodes must be running and reach each other, so start those that are down",
		nodes/2+1, nodes)
}

// AddStore adds a store, or moves one.
func (c *Client) AddStore(ctx context.Context, name, url string) (*pb.Store, error) {
	return Admin(ctx, c, lockstepv1connect.AdminServiceClient.AddStore, &pb.AddStoreRequest{Name: name, Url: url})
}

// Plan reports what a commit would read and write.
func (c *Client) Plan(ctx context.Context, request *pb.PlanRequest) (*pb.PlanResponse, error) {
	return Admin(ctx, c, lockstepv1connect.AdminServiceClient.Plan, request)
}

// ApplyCQL creates the tables of a CQL file in a store of any kind.
func (c *Client) ApplyCQL(ctx context.Context, store, ddl string) ([]*pb.Definition, error) {
	response, err := Admin(ctx, c, lockstepv1connect.AdminServiceClient.ApplySchema, &pb.ApplySchemaRequest{Store: store, Ddl: ddl, Cql: true})
	return response.GetDefinitions(), err
}

// ApplySchema creates tables in a store.
func (c *Client) ApplySchema(ctx context.Context, store, ddl string) ([]*pb.Definition, error) {
	response, err := Admin(ctx, c, lockstepv1connect.AdminServiceClient.ApplySchema, &pb.ApplySchemaRequest{Store: store, Ddl: ddl})
	return response.GetDefinitions(), err
}
