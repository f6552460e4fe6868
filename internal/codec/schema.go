package codec

import (
	"github.com/lockstep-tx/lockstep/participant"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
	"github.com/lockstep-tx/lockstep/schema"
)

// EncodeTable returns the message for a table.
func EncodeTable(t schema.Table) *pb.Table {
	return &pb.Table{
		Name: t.Name, Version: t.Version, DefaultTtl: t.DefaultTTL, View: t.View,
		PartitionKey: uint32(t.PartitionKey), ClusteringKey: uint32(t.ClusteringKey),
		Columns: Each(t.Columns, func(c schema.Column) *pb.Column {
			return &pb.Column{Name: c.Name, Type: encodeType(c.Type), Static: c.Static, Descending: c.Descending}
		}),
	}
}

// DecodeTable is the inverse of [EncodeTable].
func DecodeTable(t *pb.Table) schema.Table {
	return schema.Table{
		Name: t.GetName(), Version: t.GetVersion(), DefaultTTL: t.GetDefaultTtl(), View: t.GetView(),
		PartitionKey: int(t.GetPartitionKey()), ClusteringKey: int(t.GetClusteringKey()),
		Columns: Each(t.GetColumns(), func(c *pb.Column) schema.Column {
			return schema.Column{Name: c.GetName(), Type: decodeType(c.GetType()), Static: c.GetStatic(), Descending: c.GetDescending()}
		}),
	}
}

func encodeType(t schema.Type) *pb.Type {
	return &pb.Type{
		Kind: string(t.Kind), Frozen: t.Frozen, Elems: Each(t.Elems, encodeType),
		Name: t.Name, Fields: t.Fields, Dimension: uint32(t.Dimension),
	}
}

func decodeType(t *pb.Type) schema.Type {
	return schema.Type{
		Kind: schema.Kind(t.GetKind()), Frozen: t.GetFrozen(), Elems: Each(t.GetElems(), decodeType),
		Name: t.GetName(), Fields: t.GetFields(), Dimension: int(t.GetDimension()),
	}
}

// EncodeDefinition returns the message for a definition.
func EncodeDefinition(d participant.Definition) *pb.Definition {
	return &pb.Definition{Line: uint32(d.Line), Object: d.Object, Result: string(d.Result), Note: d.Note}
}

// DecodeDefinition is the inverse of [EncodeDefinition].
func DecodeDefinition(d *pb.Definition) participant.Definition {
	return participant.Definition{Line: int(d.GetLine()), Object: d.GetObject(), Result: participant.Result(d.GetResult()), Note: d.GetNote()}
}
