package value

import (
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"math/bits"

	"github.com/lockstep-tx/lockstep/schema"
)

// width is the length of every value of kind k, or 0 if their lengths differ.
func width(k schema.Kind) int {
	switch k {
	case schema.Boolean, schema.TinyInt:
		return 1
	case schema.SmallInt:
		return 2
	case schema.Int, schema.Float, schema.Date:
		return 4
	case schema.BigInt, schema.Counter, schema.Double, schema.Time, schema.Timestamp, schema.Microstamp:
		return 8
	case schema.UUID, schema.TimeUUID:
		return 16
	}
	return 0
}

// Int64 returns n as a bigint or counter.
func Int64(n int64) Value {
	return binary.BigEndian.AppendUint64(make(Value, 0, 8), uint64(n))
}

// Int64 returns a bigint, a counter or any narrower integer. Null is 0.
func (v Value) Int64() int64 {
	if len(v) == 0 {
		return 0
	}
	n := int64(int8(v[0]))
	for _, b := range v[1:] {
		n = n<<8 | int64(b)
	}
	return n
}

// VarInt returns n as a varint, in the fewest bytes.
func VarInt(n *big.Int) Value {
	if n.Sign() >= 0 {
		return n.FillBytes(make(Value, n.BitLen()/8+1))
	}
	v := VarInt(new(big.Int).Not(n))
	invert(v)
	return v
}

// VarInt returns an integer of any kind. Null is 0.
func (v Value) VarInt() *big.Int {
	n := new(big.Int).SetBytes(v)
	if len(v) > 0 && v[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), 8*uint(len(v))))
	}
	return n
}

// Decimal returns the decimal that is unscaled divided by ten to the power of scale.
func Decimal(unscaled *big.Int, scale int32) Value {
	return append(binary.BigEndian.AppendUint32(nil, uint32(scale)), VarInt(unscaled)...)
}

// Decimal returns the parts of a decimal. Null is 0.
func (v Value) Decimal() (unscaled *big.Int, scale int32) {
	if len(v) < 4 {
		return new(big.Int), 0
	}
	return v[4:].VarInt(), int32(v[:4].Int64())
}

// Duration returns a duration. Its parts must not differ in sign.
func Duration(months, days int32, nanos int64) Value {
	var v Value
	for _, n := range [...]int64{int64(months), int64(days), nanos} {
		v = appendVint(v, uint64(n<<1^n>>63))
	}
	return v
}

// Duration returns the parts of a duration, or an error if v is not one.
func (v Value) Duration() (months, days int32, nanos int64, err error) {
	var parts [3]int64
	for i := range parts {
		var zigzag uint64
		if zigzag, v, err = cutVint(v); err != nil {
			return 0, 0, 0, err
		}
		parts[i] = int64(zigzag>>1) ^ -int64(zigzag&1)
	}
	m, d, n := parts[0], parts[1], parts[2]
	switch {
	case len(v) > 0:
		err = errTrailing
	case m != int64(int32(m)) || d != int64(int32(d)):
		err = errors.New("its months or days do not fit in 32 bits")
	case min(m, d, n) < 0 && max(m, d, n) > 0:
		err = errors.New("its parts differ in sign")
	default:
		return int32(m), int32(d), n, nil
	}
	return 0, 0, 0, err
}

// float returns a float or double, and 0 for anything of another length.
func (v Value) float() float64 {
	switch len(v) {
	case 4:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(v)))
	case 8:
		return math.Float64frombits(binary.BigEndian.Uint64(v))
	}
	return 0
}

// appendVint appends Cassandra's unsigned variable-length integer, whose first
// byte starts with a one bit for each byte that follows it.
func appendVint(dst []byte, n uint64) []byte {
	extra := min((bits.Len64(n|1)-1)/7, 8)
	dst = append(dst, ^(byte(0xff)>>extra)|byte(n>>(8*extra)))
	for i := extra - 1; i >= 0; i-- {
		dst = append(dst, byte(n>>(8*i)))
	}
	return dst
}

func cutVint(v Value) (n uint64, rest Value, err error) {
	if len(v) == 0 {
		return 0, nil, errShort
	}
	extra := bits.LeadingZeros8(^v[0])
	if len(v) <= extra {
		return 0, nil, errShort
	}
	n = uint64(v[0] & (0xff >> extra))
	for _, b := range v[1 : 1+extra] {
		n = n<<8 | uint64(b)
	}
	return n, v[1+extra:], nil
}

func invert(b []byte) {
	for i := range b {
		b[i] = ^b[i]
	}
}
