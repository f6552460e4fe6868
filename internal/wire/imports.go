package wire

import (
	"context"

	"connectrpc.com/connect"

	"github.com/lockstep-tx/lockstep/proto/lockstep/v1/lockstepv1connect"
)

// Imports calls a method of the import service, as [Admin] does one of the admin service.
func Imports[Request, Response any](ctx context.Context, c *Client,
	method func(lockstepv1connect.ImportServiceClient, context.Context, *connect.Request[Request]) (*connect.Response[Response], error),
	request *Request,
) (response *Response, err error) {
	err = c.onLeader(ctx, func(n node) error {
		answer, err := method(n.imports, ctx, connect.NewRequest(request))
		if err == nil {
			response = answer.Msg
		}
		return err
	})
	return response, err
}
