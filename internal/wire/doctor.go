package wire

import (
	"context"

	"connectrpc.com/connect"

	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

// Diagnose has the leader make the doctor's checks, or failing that any node that answers.
func (c *Client) Diagnose(ctx context.Context) (diagnosis *pb.Diagnosis, _ error) {
	ask := func(n node) error {
		response, err := n.doctor.Diagnose(ctx, connect.NewRequest(&pb.DiagnoseRequest{}))
		if err == nil {
			diagnosis = response.Msg
		}
		return err
	}
	err := c.onLeader(ctx, ask)
	for _, n := range c.known() {
		if err != nil && ask(n) == nil {
			err = nil
		}
	}
	return diagnosis, err
}
