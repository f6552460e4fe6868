package value_test

import (
	"bytes"
	"cmp"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/schema/value"
)

// orders lists values as Cassandra 5.0 sorts them. Those joined by "=" are equal.
var orders = map[string][]string{
	"boolean":   {"", "00", "01 = ff"},
	"tinyint":   {"80", "ff", "00", "7f"},
	"int":       {"", "80000000", "ffffffff", "00000000", "00000100", "7fffffff"},
	"timestamp": {"ffffffff ffffffff", "00000000 00000000"},
	"date":      {"00000000", "7fffffff", "80000000", "ffffffff"},
	"time":      {"00000000 00000000", "00004e94 914effff"},
	"blob":      {"", "00", "0000", "0001", "00ff", "01", "ff", "ff00"},
	"inet":      {"00000000 00000000 00000000 00000001", "0a000001", "20010db8 00000000 00000000 00000001", "c0000201"},
	"float":     {"ff800000", "bf800000", "80000000", "00000000", "00000001", "7f800000", "7fc00000 = ffc00001"},
	"double":    {"bff00000 00000000", "80000000 00000000", "00000000 00000000", "7ff00000 00000000", "7ff80000 00000000 = fff80000 00000001"},
	"varint":    {"", "feff", "ff00", "ff7f", "80 = ff80", "ff = ffff", "00 = 0000", "7f", "0080", "0100"},
	"decimal": {
		"80000000 ff", "00000000 f6", "00000001 f5", "00000000 ff = 00000001 f6", "7fffffff ff",
		"00000000 00 = 00000005 00", "7fffffff 01", "00000002 63", "00000000 01 = 00000001 0a = 00000002 64",
		"00000002 65", "ffffffff 01 = 00000000 0a", "80000000 01",
	},
	"uuid": {
		"ffffffff ffff 0fff ffffffffffffffff",
		"ffffffff 0000 1000 0000000000000000",
		"00000000 0001 1000 7f00000000000000",
		"00000000 0001 1000 8000000000000000",
		"00000000 0001 4000 0000000000000000",
		"ffffffff 0000 4000 0000000000000000",
	},
	"timeuuid": {
		"ffffffff 0000 1000 0000000000000000",
		"00000000 0001 1000 8080000000000000",
		"00000000 0001 1000 807f000000000000",
		"00000000 0001 1000 7f00000000000000",
		"00000000 0000 1001 0000000000000000",
	},
	"frozen<list<tinyint>>": {"00000000", "00000001 00000001 ff", "00000002 00000001 ff 00000001 80", "00000001 00000001 00"},
	"frozen<map<text, tinyint>>": {
		"00000000", "00000001 00000001 61 00000001 ff", "00000001 00000001 61 00000001 00", "00000001 00000001 62 00000001 80",
	},
	"frozen<point>": {
		"", "ffffffff = ffffffff ffffffff", "ffffffff 00000004 00000001", "00000000",
		"00000004 00000001 = 00000004 00000001 ffffffff", "00000004 00000001 00000004 80000000",
	},
	"vector<float, 2>": {"bf800000 3f800000", "00000000 bf800000", "00000000 00000000"},
	"vector<text, 2>":  {"01 61 01 7a", "02 6161 00", "01 62 00"},
}

func TestOrder(t *testing.T) {
	for name, order := range orders {
		typ := typeOf(name)
		ranks := map[string]int{"null": -1}
		for rank, equal := range order {
			for text := range strings.SplitSeq(equal, "=") {
				require.NoError(t, value.Check(typ, bytesOf(text)))
				ranks[text] = rank
			}
		}
		for a := range ranks {
			for b := range ranks {
				assert.Equal(t, cmp.Compare(ranks[a], ranks[b]), value.Compare(typ, bytesOf(a), bytesOf(b)), "%s: %s and %s", name, a, b)
			}
		}
	}
}

// Stores keep keys on disk, so a change to these bytes loses users' rows.
func TestKeysAreStable(t *testing.T) {
	for _, c := range []struct{ typ, value, key string }{
		{"int", "null", "01"},
		{"int", "", "02"},
		{"int", "00000001", "03 80000001"},
		{"int", "01", "04 01 0000"},
		{"text", "610062", "03 61 00ff 62 0000"},
		{"float", "3f800000", "03 bf800000"},
		{"varint", "0080", "03 02 00000001 80"},
		{"decimal", "00000002 0096", "03 02 8000000000000001 3135 00"},
		{"uuid", "01020304 0506 1708 8000000000000000", "03 01 1708 0506 01020304 8000000000000000"},
		{"timeuuid", "01020304 0506 1708 8000000000000000", "03 1708 0506 01020304 0080808080808080"},
		{"list<boolean>", "00000001 00000001 01", "03 0301 00"},
	} {
		assert.Equal(t, []byte(bytesOf("aa"+c.key)), value.AppendKey([]byte{0xaa}, typeOf(c.typ), bytesOf(c.value)), c)
	}
}

// randomBytes favours the bytes that mean something in lengths, signs and escapes.
func randomBytes(random *rand.Rand, length int) value.Value {
	v := make(value.Value, length)
	for i := range v {
		v[i] = []byte{0, 0, 0, 0, 1, 1, 4, 10, 0x7f, 0x80, 0xff, 0xff}[random.IntN(12)]
	}
	return v
}

func TestKeysOfAnyBytesArePrefixFree(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for name := range orders {
		typ := typeOf(name)
		for range 2000 {
			a := randomBytes(random, random.IntN(18))
			b := append(bytes.Clone(a[:random.IntN(len(a)+1)]), randomBytes(random, random.IntN(3))...)
			_ = value.Check(typ, a) // It must not panic.
			keyA, keyB := value.AppendKey(nil, typ, a), value.AppendKey(nil, typ, b)
			if len(keyA) != len(keyB) && (bytes.HasPrefix(keyA, keyB) || bytes.HasPrefix(keyB, keyA)) {
				t.Fatalf("%s: the keys of %x and %x are %x and %x", name, a, b, keyA, keyB)
			}
		}
	}
}

func TestNumbersSortByValue(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	varint, decimal := typeOf("varint"), typeOf("decimal")
	draw := func() (value.Value, value.Value, *big.Rat) {
		n, scale := randomBytes(random, 1+random.IntN(1+random.IntN(12))), random.IntN(9)-4
		exact, _ := new(big.Rat).SetString(n.VarInt().String() + "e" + strconv.Itoa(-scale))
		return n, value.Decimal(n.VarInt(), int32(scale)), exact
	}
	for range 10_000 {
		intA, decimalA, exactA := draw()
		intB, decimalB, exactB := draw()
		require.Equal(t, intA.VarInt().Cmp(intB.VarInt()), value.Compare(varint, intA, intB), "%x and %x", intA, intB)
		require.Equal(t, exactA.Cmp(exactB), value.Compare(decimal, decimalA, decimalB), "%x and %x", decimalA, decimalB)
	}
}
