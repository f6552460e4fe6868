package remote

import (
	"cmp"
	"errors"
	"strings"

	"connectrpc.com/connect"

	"github.com/lockstep-tx/lockstep/participant"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

var sentinels = []struct {
	kind pb.Failure_Kind
	err  error
}{
	{pb.Failure_KIND_STALE, participant.ErrStale},
	{pb.Failure_KIND_LOST, participant.ErrLost},
	{pb.Failure_KIND_RESTAMP, participant.ErrRestamp},
	{pb.Failure_KIND_WAIT, participant.ErrWait},
}

// relayed is one of the sentinels, in the words of the store that returned it.
type relayed struct {
	text     string
	sentinel error
}

func (e *relayed) Error() string { return e.text }
func (e *relayed) Unwrap() error { return e.sentinel }

func encodeFailure(err error) *pb.Failure {
	if err == nil {
		return &pb.Failure{}
	}
	// A string that is not UTF-8 would fail the answer of the whole group.
	failure := &pb.Failure{Kind: pb.Failure_KIND_UNKNOWN, Message: strings.ToValidUTF8(err.Error(), "\uFFFD")}
	if _, refused := errors.AsType[*participant.Refusal](err); refused {
		failure.Kind = pb.Failure_KIND_REFUSED
	}
	for _, s := range sentinels {
		if errors.Is(err, s.err) {
			failure.Kind = s.kind
		}
	}
	return failure
}

// decodeFailure takes only the empty message for success.
func decodeFailure(failure *pb.Failure) error {
	kind, text := failure.GetKind(), failure.GetMessage()
	for _, s := range sentinels {
		if kind == s.kind {
			return &relayed{text: cmp.Or(text, s.err.Error()), sentinel: s.err}
		}
	}
	switch {
	case kind == pb.Failure_KIND_NONE && text == "":
		return nil
	case kind == pb.Failure_KIND_REFUSED:
		return &participant.Refusal{Reason: cmp.Or(text, "the participant refused, and gave no reason")}
	default:
		return errors.New(cmp.Or(text, "the participant failed, and gave no reason"))
	}
}

// encodeCallError carries the error of a call whose answer has no Failure field.
func encodeCallError(err error) error {
	failure := encodeFailure(err)
	status := connect.NewError(connect.CodeUnknown, errors.New(failure.GetMessage()))
	if detail, err := connect.NewErrorDetail(failure); err == nil {
		status.AddDetail(detail)
	}
	return status
}

// decodeCallError is the inverse of encodeCallError. It returns nil for any other error.
func decodeCallError(err error) error {
	status, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return nil
	}
	for _, detail := range status.Details() {
		message, _ := detail.Value() // nil for a message of a type that is not linked in
		if failure, ok := message.(*pb.Failure); ok {
			return decodeFailure(failure)
		}
	}
	return nil
}
