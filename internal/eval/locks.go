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

// Locks returns what a transaction must hold from its checks until its finish.
func Locks(ops []Op, checks []Check) []lock.Lock {
	claims := make([]claim, 0, len(ops)+len(checks))
	for i := range ops {
		claims = append(claims, ops[i].claim(lock.Exclusive))
	}
	for _, check := range checks {
		claims = append(claims, claim{check.Table, lock.Shared, check.Span.Key})
	}
	return locksFor(claims)
}

func (op *Op) claim(mode lock.Mode) claim {
	// Every row of a partition shows its static columns.
	if op.writesStatics() {
		return claim{op.Table, mode, op.key[:op.Table.PartitionKey]}
	}
	return claim{op.Table, mode, op.key}
}

func locksFor(claims []claim) []lock.Lock {
	type use struct {
		table *catalog.Table
		mode  lock.Mode
	}
	uses := map[use]int{}
	for _, c := range claims {
		uses[use{c.table, c.mode}]++
	}
	set := make(lock.Set, 0, 4*min(len(claims), limits.RowLocks))
	for _, c := range claims {
		t := c.table
		if len(c.key) == 0 || uses[use{t, c.mode}] > limits.RowLocks {
			set.Add(c.mode, t.StoreLock, t.TableLock)
			continue
		}
		partition := t.TableLock.Child(lockName(t, c.key, 0, t.PartitionKey))
		if len(c.key) < t.KeyLen() || t.ClusteringKey == 0 {
			set.Add(c.mode, t.StoreLock, t.TableLock, partition)
		} else {
			set.Add(c.mode, t.StoreLock, t.TableLock, partition, partition.Child(lockName(t, c.key, t.PartitionKey, t.KeyLen())))
		}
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
