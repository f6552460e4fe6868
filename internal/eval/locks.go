package eval

import (
	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/limits"
	"github.com/lockstep-tx/lockstep/internal/lock"
	"github.com/lockstep-tx/lockstep/schema/value"
)

// claim is a need for a lock on a table, a partition or a row, by the length of key.
type claim struct {
	table *catalog.Table
	mode  lock.Mode
	key   []value.Value
}

// use is a way in which a table is claimed.
type use struct {
	table *catalog.Table
	mode  lock.Mode
}

func (c claim) isRow() bool { return len(c.key) == c.table.KeyLen() && c.table.ClusteringKey > 0 }

func (c claim) partition() lock.Key {
	return c.table.TableLock.Child(lockName(c.table, c.key, 0, c.table.PartitionKey))
}

func (c claim) addTo(set *lock.Set) {
	switch t := c.table; {
	case len(c.key) == 0:
		set.Add(c.mode, t.StoreLock, t.TableLock)
	case c.isRow():
		partition := c.partition()
		set.Add(c.mode, t.StoreLock, t.TableLock, partition, partition.Child(lockName(t, c.key, t.PartitionKey, t.KeyLen())))
	default:
		set.Add(c.mode, t.StoreLock, t.TableLock, c.partition())
	}
}

// locksFor returns what is known to be needed before any planning: the locks of some
// reads, and in a mode those of the operations on tables.
func locksFor(reads []Read, ops []Op, mode lock.Mode) []lock.Lock {
	claims := make([]claim, 0, len(ops)+len(reads))
	for _, read := range reads {
		claims = append(claims, claim{read.Table, lock.Shared, read.Span.Key})
	}
	for i := range ops {
		switch op := &ops[i]; {
		case op.needsPlanning():
		case op.writesStatics(): // every row of a partition shows them
			claims = append(claims, claim{op.Table, mode, op.key[:op.Table.PartitionKey]})
		default:
			claims = append(claims, claim{op.Table, mode, op.key})
		}
	}
	uses := map[use]int{}
	for _, c := range claims {
		uses[use{c.table, c.mode}]++
	}
	set := make(lock.Set, 0, 4*min(len(claims), limits.RowLocks))
	for _, c := range claims {
		if uses[use{c.table, c.mode}] > limits.RowLocks {
			c.key = nil
		}
		c.addTo(&set)
	}
	return set.Merged()
}

// lockName gives values that a store may treat as equal the same name.
func lockName(t *catalog.Table, key []value.Value, from, to int) []byte {
	name := make([]byte, 0, 32)
	for i := from; i < to; i++ {
		name = value.AppendKey(name, t.Columns[i].Type, key[i])
	}
	return name
}
