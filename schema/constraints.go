package schema

// Constraints are the ways in which a write to one row of a SQL table depends on
// other rows. The coordinator locks by them, so that what the store found at the vote
// still holds at the promotion. To claim too much costs only concurrency.
type Constraints struct {
	// Unique holds the names of the columns of each unique key but the primary one.
	Unique [][]string
	// References holds the table's own foreign keys.
	References []Reference
	// Entangled says that rows constrain one another in a way that Unique does not
	// tell, as through an index on an expression or a trigger that changes the row.
	// A write locks the whole table, and all that it references.
	Entangled bool
	// Triggers says that a write may read or write any table, and so locks the store.
	Triggers bool
}

// Reference is a foreign key.
type Reference struct {
	Columns []string
	// Parent is a table of the same store, and ParentColumns match Columns in order.
	Parent        string
	ParentColumns []string
	// Cascades says that deleting or changing a parent writes to this table.
	Cascades bool
}

// Equality is a set of ways in which values that differ can be the same key. With
// none, they are equal only if they are by their type, as 1.0 and 1.00 are.
type Equality uint8

// The first two are exact. The others say only what may be so.
const (
	// IgnoresCase makes each ASCII letter the same in either case.
	IgnoresCase Equality = 1 << iota
	// IgnoresPadding makes spaces at the end count for nothing.
	IgnoresPadding
	// Collated text may equal other text. If both are printable ASCII, they are then the
	// same but for letter case, all that is no letter or digit, zeros, I for J, and U or W for V.
	Collated
	// Opaque values may equal any others.
	Opaque
)
