package cql

import (
	"fmt"
	"io"

	"github.com/cespare/xxhash/v2"

	"github.com/lockstep-tx/lockstep/schema"
)

// Version hashes everything in a table's definition but its Version, so that the
// same table has the same one in every store and after every restart.
func Version(t schema.Table) uint64 {
	hash := xxhash.New()
	_, _ = fmt.Fprintf(hash, "%q %d %d %d %t", t.Name, t.PartitionKey, t.ClusteringKey, t.DefaultTTL, t.View)
	for _, c := range t.Columns {
		_, _ = fmt.Fprintf(hash, " %q %t %t", c.Name, c.Static, c.Descending)
		hashType(hash, c.Type)
	}
	return hash.Sum64()
}

func hashType(hash io.Writer, t schema.Type) {
	_, _ = fmt.Fprintf(hash, " %q %t %q %q %d %d", t.Kind, t.Frozen, t.Name, t.Fields, t.Dimension, len(t.Elems))
	for _, elem := range t.Elems {
		hashType(hash, elem)
	}
}
