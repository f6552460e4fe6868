package value_test

import (
	"encoding/hex"
	"math"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/schema"
	"github.com/lockstep-tx/lockstep/schema/cql"
	"github.com/lockstep-tx/lockstep/schema/value"
)

// typeOf parses a type. It knows one user type: point, with two ints.
func typeOf(text string) schema.Type {
	t, err := cql.ParseType(text, func(name string) (schema.Type, bool) {
		field := schema.Type{Kind: schema.Int}
		return schema.Type{Kind: schema.UserType, Name: name, Fields: []string{"x", "y"}, Elems: []schema.Type{field, field}}, name == "point"
	})
	if err != nil {
		panic(err)
	}
	return t
}

// bytesOf reads "null", or hex digits among spaces.
func bytesOf(text string) value.Value {
	if text == "null" {
		return nil
	}
	v, err := hex.AppendDecode(value.Value{}, []byte(strings.ReplaceAll(text, " ", "")))
	if err != nil {
		panic(err)
	}
	return v
}

func partsOf(texts ...string) []value.Value {
	var parts []value.Value
	for _, text := range texts {
		parts = append(parts, bytesOf(text))
	}
	return parts
}

func TestInt64(t *testing.T) {
	assert.Equal(t, bytesOf("ffffffff fffffffe"), value.Int64(-2))
	for text, want := range map[string]int64{
		"null": 0, "": 0, "80": -128, "7fff": 32767, "fffffffe": -2, "80000000 00000000": math.MinInt64,
	} {
		assert.Equal(t, want, bytesOf(text).Int64(), text)
	}
}

func TestVarInt(t *testing.T) {
	for n, text := range map[int64]string{0: "00", 1: "01", 127: "7f", 128: "0080", -1: "ff", -128: "80", -129: "ff7f"} {
		assert.Equal(t, bytesOf(text), value.VarInt(big.NewInt(n)))
		assert.Equal(t, n, bytesOf(text).VarInt().Int64())
	}
}

func TestDecimal(t *testing.T) {
	assert.Equal(t, bytesOf("fffffffd 9d"), value.Decimal(big.NewInt(-99), -3))
	unscaled, scale := bytesOf("fffffffd 9d").Decimal()
	assert.Equal(t, "-99", unscaled.String())
	assert.Equal(t, int32(-3), scale)
}

func TestDuration(t *testing.T) {
	for text, want := range map[string][3]int64{
		"00 00 00":                          {0, 0, 0},
		"02 8080 c3e800":                    {1, 64, 128_000},
		"01 f0ffffffff ff ffffffffffffffff": {-1, math.MinInt32, math.MinInt64},
	} {
		assert.Equal(t, bytesOf(text), value.Duration(int32(want[0]), int32(want[1]), want[2]))
		months, days, nanos, err := bytesOf(text).Duration()
		require.NoError(t, err)
		assert.Equal(t, want, [3]int64{int64(months), int64(days), nanos})
	}
}

func TestCheck(t *testing.T) {
	for _, c := range []struct{ typ, value, problem string }{
		{"int", "null", ""},
		{"int", "", ""},
		{"int", "000001", "its length is 3, not 4"},
		{"smallint", "", "it is empty"},
		{"date", "", "it is empty"},
		{"ascii", "7f", ""},
		{"ascii", "80", "it has a byte above 127"},
		{"text", "c3a9", ""},
		{"text", "c3", "it is not UTF-8"},
		{"inet", "c0000201", ""},
		{"inet", "c00002", "its length is 3, not 4 or 16"},
		{"timeuuid", "00000000 0000 4000 8000000000000000", "its version is 4, not 1"},
		{"decimal", "00000000", "it ends too soon"},
		{"duration", "02 01 00", "its parts differ in sign"},
		{"duration", "f100000000 00 00", "its months or days do not fit in 32 bits"},
		{"duration", "00 00 c0", "it ends too soon"},
		{"list<int>", "00000000", ""},
		{"list<int>", "", "it is empty"},
		{"list<int>", "7fffffff", "it ends too soon"},
		{"list<int>", "00000001 ffffffff", "it holds a null"},
		{"list<int>", "00000000 00", "bytes follow its end"},
		{"map<text, int>", "00000001 00000000 00000001 01", "part 2 is not a valid int: its length is 1, not 4"},
		{"point", "ffffffff", ""},
		{"point", "ffffffff ffffffff ffffffff", "bytes follow its end"},
		{"vector<float, 2>", "3f800000", "it ends too soon"},
	} {
		err := value.Check(typeOf(c.typ), bytesOf(c.value))
		if c.problem == "" {
			assert.NoError(t, err, c)
		} else {
			assert.EqualError(t, err, "not a valid "+c.typ+": "+c.problem)
		}
	}
}

func TestSplitAndJoin(t *testing.T) {
	for _, c := range []struct {
		typ, value string
		parts      []value.Value
	}{
		{"list<blob>", "00000002 00000001 02 00000000", partsOf("02", "")},
		{"map<tinyint, text>", "00000001 00000001 07 00000001 61", partsOf("07", "61")},
		{"tuple<text, text>", "ffffffff 00000000", partsOf("null", "")},
		{"vector<float, 2>", "3f800000 40000000", partsOf("3f800000", "40000000")},
		{"vector<vector<boolean, 2>, 2>", "0100 0001", partsOf("0100", "0001")},
		{"vector<smallint, 2>", "02 0001 02 0002", partsOf("0001", "0002")},
		{"vector<text, 2>", "00 8080" + strings.Repeat("61", 128), partsOf("", strings.Repeat("61", 128))},
	} {
		parts, err := value.Split(typeOf(c.typ), bytesOf(c.value))
		require.NoError(t, err)
		assert.Equal(t, c.parts, parts, c.typ)
		assert.Equal(t, bytesOf(c.value), value.Join(typeOf(c.typ), c.parts), c.typ)
	}
}

func TestSplitPadsFields(t *testing.T) {
	for text, want := range map[string][]value.Value{
		"00000004 00000001": partsOf("00000001", "null"),
		"null":              partsOf("null", "null"),
	} {
		parts, err := value.Split(typeOf("point"), bytesOf(text))
		require.NoError(t, err)
		assert.Equal(t, want, parts)
	}
}

func TestJoinSorts(t *testing.T) {
	given := partsOf("01", "ff", "0001")
	assert.Equal(t, bytesOf("00000002 00000001 ff 00000001 01"), value.Join(typeOf("set<varint>"), given))
	assert.Equal(t, partsOf("01", "ff", "0001"), given)

	assert.Equal(t, bytesOf("00000002 00000001 ff 00000001 62 00000001 01 00000001 63"),
		value.Join(typeOf("map<varint, text>"), partsOf("01", "61", "ff", "62", "0001", "63")))
}
