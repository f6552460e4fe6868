package value_test

import (
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lockstep-tx/lockstep/schema"
	"github.com/lockstep-tx/lockstep/schema/value"
)

func TestFit(t *testing.T) {
	text := schema.Type{Kind: schema.Text}
	numeric := func(precision, scale int) schema.Column {
		return schema.Column{Type: schema.Type{Kind: schema.Decimal}, Precision: precision, Scale: scale}
	}
	decimal := func(digits string, scale int32) value.Value {
		n, _ := new(big.Int).SetString(digits, 10)
		return value.Decimal(n, scale)
	}
	for i, c := range []struct {
		column schema.Column
		v      value.Value
		want   string
	}{
		{schema.Column{Type: text, Choices: []string{"a"}, Length: 1}, nil, ""},
		{schema.Column{Type: text, Required: true}, nil, "cannot be null"},
		{schema.Column{Type: text, Required: true}, value.Value{}, ""},
		{schema.Column{Type: text, Generated: true}, nil, "generates"},
		{schema.Column{Type: text, Choices: []string{"a", "b"}}, value.Value("b"), ""},
		{schema.Column{Type: text, Choices: []string{"a", "b"}}, value.Value("B"), "want one of a, b"},
		{schema.Column{Type: text, Length: 2}, value.Value("éé"), ""},
		{schema.Column{Type: text, Length: 2}, value.Value("éé "), "it has 3 characters, and the column holds 2"},
		{schema.Column{Type: schema.Type{Kind: schema.Blob}, Length: 3}, value.Value("éé"), "it has 4 bytes"},
		{numeric(4, 2), decimal("-9999", 2), ""},
		{numeric(4, 2), decimal("99990000", 6), ""},
		{numeric(4, 2), decimal("0", 90), ""},
		{numeric(4, 2), decimal("0", -90), ""},
		{numeric(4, 2), decimal("1", 3), "rounded: the column holds 2 digits after"},
		{numeric(4, 2), decimal("-100", 0), "too large: the column holds 2 digits before"},
		{numeric(4, 2), decimal("1", -2), "too large"},
		{numeric(2, 2), decimal("5", 2), ""},
		{numeric(2, 2), decimal("10", 1), "too large"},
		{numeric(2, -3), decimal("99000", 0), ""},
		{numeric(2, -3), decimal("99100", 0), "rounded"},
		{numeric(19, 0), decimal("-9223372036854775808", 0), ""},
		{numeric(30, 5), decimal(strings.Repeat("9", 30), 5), ""},
		{numeric(30, 5), decimal(strings.Repeat("9", 31), 5), "too large"},
		{numeric(0, 0), decimal(strings.Repeat("9", 99), 50), ""},
	} {
		if err := value.Fit(&c.column, c.v); c.want == "" {
			assert.NoError(t, err, i)
		} else {
			assert.ErrorContains(t, err, c.want, i)
		}
	}

	column, v := numeric(10, 2), decimal("232860", 2)
	assert.Zero(t, testing.AllocsPerRun(10, func() { _ = value.Fit(&column, v) }))
}

func TestJSONIsEqualWhateverItsSpelling(t *testing.T) {
	groups := [][]string{
		{`{"a":1,"b":[true,null]}`, ` { "b": [true, null], "\u0061": 1.0 } `},
		{`100`, `1e2`, `100.00`, `0.1E+3`}, {`-100`}, {`"100"`}, {`0`, `-0.0`, `0e9`},
		{`[1,2]`}, {`[2,1]`}, {`[12]`}, {`[[1],2]`}, {`9007199254740993`}, {`9007199254740992`}, {`null`}, {`nul`},
	}
	for i, group := range groups {
		for j, other := range groups {
			for _, a := range group {
				assert.Equal(t, i == j, value.Compare(schema.Type{Kind: schema.JSON}, value.Value(a), value.Value(other[0])) == 0, "%s and %s", a, other[0])
			}
		}
	}
	assert.Negative(t, value.Compare(schema.Type{Kind: schema.Microstamp}, value.Int64(-1), value.Int64(1)))
}
