package tx

import (
	"errors"

	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

// Link relates two entities, or sets the values of the link that they have. Values
// may be nil. It replaces a link that the cardinality does not allow beside it.
//
// An end that carries more than its key is also a [Tx.Put] of that entity. An end
// with only its key must exist, or the commit aborts with [ErrNotFound].
func (t *Tx) Link(relationship string, from, to, values any) {
	op := &pb.Operation{Kind: pb.Operation_KIND_PUT, Table: relationship}
	var err error
	if values != nil {
		err = merge(&op.Row, values)
	}
	t.write(op, errors.Join(err, mergeEnd(&op.Row, "from.", from), mergeEnd(&op.Row, "to.", to)), nil)
}

// Unlink removes the link between the entities with two keys, if there is one.
func (t *Tx) Unlink(relationship string, from, to any) {
	op := &pb.Operation{Kind: pb.Operation_KIND_DELETE, Table: relationship}
	t.write(op, errors.Join(mergeEnd(&op.Key, "from.", from), mergeEnd(&op.Key, "to.", to)), nil)
}

func mergeEnd(field *map[string]*pb.Value, prefix string, end any) error {
	var columns map[string]*pb.Value
	err := merge(&columns, end)
	if *field == nil {
		*field = make(map[string]*pb.Value, len(columns))
	}
	for name, v := range columns {
		(*field)[prefix+name] = v
	}
	return err
}
