package coordinator

import (
	"context"
	"fmt"

	"github.com/lockstep-tx/lockstep/internal/eval"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

// Read returns a row or a page as of one moment during the call.
func (l *Leader) Read(ctx context.Context, request *pb.ReadRequest) (*pb.ReadResponse, error) {
	w, err := l.admit(request)
	if err != nil {
		return nil, err
	}
	defer l.load.free(w)

	s := l.newScope(w, fmt.Sprintf("a read of %.120s", request.GetTable()))
	var response *pb.ReadResponse
	err = s.withCurrentTables(ctx, func(resolve eval.Resolver) error {
		query, err := eval.BindQuery(resolve, request)
		if err != nil {
			return err
		}
		response, err = query.Run(ctx, s)
		return err
	})
	s.release()
	l.config.Trace(StepRead)

	// The locks kept out this epoch's writers only. An entry that is logged after
	// the read shows that no later epoch had any yet. An error needs it as much,
	// since it may rest on the rows or on the catalog.
	if err := l.epoch.Confirm(); err != nil {
		return nil, err
	}
	return response, err
}
