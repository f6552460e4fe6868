// Package value holds typed values, and orders, checks and combines them.
package value

// Value is one value in the encoding of Cassandra's native protocol, version 4.
// Its type is known from its column. Nil is null, which differs from empty.
// A Value is never changed once it has been handed on.
type Value []byte
