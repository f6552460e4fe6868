package coordinator

import (
	"context"

	"github.com/lockstep-tx/lockstep/internal/problem"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

// Verify checks the tables of a store against their sources.
func (*Leader) Verify(context.Context, *pb.VerifyRequest, func(*pb.VerifyResponse) error) error {
	return problem.New(problem.Invalid, "this version cannot verify")
}
