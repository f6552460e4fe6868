package eval

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/lockstep-tx/lockstep/internal/codec"
	"github.com/lockstep-tx/lockstep/internal/limits"
	"github.com/lockstep-tx/lockstep/internal/literal"
	"github.com/lockstep-tx/lockstep/internal/lock"
	"github.com/lockstep-tx/lockstep/participant"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
	"github.com/lockstep-tx/lockstep/schema/value"
)

// Query is a Get, or one page of a Scan, bound to its table.
type Query struct {
	Read
	// ops holds the transaction's own writes that the rows may show.
	ops []Op
}

// BindQuery checks a read against its table, and converts its literals.
func BindQuery(resolve Resolver, request *pb.ReadRequest) (*Query, error) {
	t, err := resolve(request.GetTable())
	if err != nil {
		return nil, err
	}
	key, err := bindKey(t, request.GetKey())
	if err != nil {
		return nil, err
	}
	q := &Query{Read: pointRead(t, key)}
	if request.GetScan() {
		err = q.bindScan(request)
	} else if len(key) < t.KeyLen() && (len(key) != t.PartitionKey || !t.HasStatic()) {
		err = missingKey(t, len(key))
	}
	if err != nil {
		return nil, err
	}
	if q.ops, err = Bind(resolve, request.GetWrites()); err != nil {
		return nil, err
	}
	q.ops = q.shaping(q.ops)
	return q, nil
}

func (q *Query) bindScan(request *pb.ReadRequest) (err error) {
	t, span := q.Table, &q.Span
	span.Static, span.Reverse, span.Limit = false, request.GetReverse(), limits.PageRows
	if limit := int(request.GetLimit()); limit > 0 {
		span.Limit = min(limit, span.Limit)
	}
	narrowed := len(span.Key) > 0 || span.Reverse || request.GetLower() != nil || request.GetUpper() != nil
	if narrowed && len(span.Key) < t.PartitionKey {
		return invalidColumn(t, len(span.Key), "a scan with a key, a range or an order needs the whole partition key")
	}
	if span.Lower, err = q.bindBound(request.GetLower()); err != nil {
		return err
	}
	if span.Upper, err = q.bindBound(request.GetUpper()); err != nil {
		return err
	}
	var after pb.EncodedRow
	err = proto.Unmarshal(request.GetCursor(), &after)
	if span.After = codec.DecodeValues(after.GetValues()); err != nil || !fits(t, span) {
		return invalid(t, "the cursor is not one that this scan returned")
	}
	return nil
}

func (q *Query) bindBound(bound *pb.ReadRequest_Bound) (*participant.Bound, error) {
	if bound == nil {
		return nil, nil
	}
	t := q.Table
	column, err := t.Column(bound.GetColumn())
	if err != nil {
		return nil, err
	}
	if column != len(q.Span.Key) || column >= t.KeyLen() {
		return nil, invalidColumn(t, column, "a range must be on the first column of the key %s that is not fixed", keyNames(t))
	}
	v, err := literal.Bind(t.Columns[column].Type, bound.GetValue())
	if err != nil {
		return nil, invalidColumn(t, column, "%v", err)
	}
	if v == nil {
		return nil, invalidColumn(t, column, "the end of a range cannot be null")
	}
	return &participant.Bound{Value: v, Inclusive: bound.GetInclusive()}, nil
}

// Locks returns what the caller must hold during [Query.Run].
func (q *Query) Locks() []lock.Lock {
	claims := []claim{{q.Table, lock.Shared, q.Span.Key}}
	for i := range q.ops {
		claims = append(claims, q.ops[i].claim(lock.Shared))
	}
	return locksFor(claims)
}

// Run reads a page and lays the transaction's own writes over it. The response
// has a check for everything that it read.
func (q *Query) Run(ctx context.Context, read Reader) (*pb.ReadResponse, error) {
	response := &pb.ReadResponse{Columns: q.Table.ColumnNames}
	recorded := Reader(func(ctx context.Context, reads []Read) ([]participant.Page, error) {
		pages, err := read(ctx, reads)
		for i := 0; err == nil && i < len(reads); i++ {
			var token []byte
			token, err = checkToken(reads[i], pages[i])
			response.Checks = append(response.Checks, token)
		}
		return pages, err
	})
	pages, err := recorded(ctx, []Read{q.Read})
	if err != nil {
		return nil, err
	}
	rows := pages[0].Rows
	var after []value.Value
	if pages[0].More && !q.isPoint() {
		after = rows[len(rows)-1][:q.Table.KeyLen()]
	}
	if len(q.ops) > 0 {
		if rows, after, err = q.overlay(ctx, recorded, rows, after); err != nil {
			return nil, err
		}
	}

	if response.Cursor, err = proto.Marshal(&pb.EncodedRow{Values: codec.EncodeValues(after)}); err != nil {
		return nil, err
	}
	for _, row := range rows {
		if q.Span.Static {
			// A store leaves the key out, and a struct that is read and put back needs it.
			row = slices.Concat(q.Span.Key, row[len(q.Span.Key):])
		}
		values := make([]*pb.Value, len(row))
		for i, v := range row {
			if values[i], err = literal.From(q.Table.Columns[i].Type, v); err != nil {
				return nil, invalidColumn(q.Table, i, "the stored value cannot be read: %v", err)
			}
		}
		response.Rows = append(response.Rows, &pb.ReadResponse_Row{Values: values})
	}
	return response, nil
}
