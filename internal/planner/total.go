package planner

import (
	"math/big"

	"github.com/lockstep-tx/lockstep/internal/limits"
	"github.com/lockstep-tx/lockstep/internal/literal"
	"github.com/lockstep-tx/lockstep/internal/literal/spell"
	"github.com/lockstep-tx/lockstep/schema"
	"github.com/lockstep-tx/lockstep/schema/value"
)

// total is an exact sum, which cannot overflow until it is written to a column.
type total struct {
	unscaled big.Int
	scale    int32
	// tooLong says that its terms lie too many digits apart to be added.
	tooLong bool
}

func (t *total) isZero() bool { return t.unscaled.Sign() == 0 && !t.tooLong }

func (t *total) count(n int64) { t.addScaled(big.NewInt(n), 0) }

// add adds an integer or a decimal, times a sign. Null is zero.
func (t *total) add(typ schema.Type, v value.Value, sign int64) {
	n, scale := v.VarInt(), int32(0)
	if typ.Kind == schema.Decimal {
		n, scale = v.Decimal()
	}
	t.addScaled(n.Mul(n, big.NewInt(sign)), scale)
}

func (t *total) addScaled(n *big.Int, scale int32) {
	coarser, places := n, int64(t.scale)-int64(scale)
	if places < 0 {
		coarser, places, t.scale = &t.unscaled, -places, scale
	}
	if places > limits.Digits {
		t.tooLong = true
	} else if places > 0 {
		coarser.Mul(coarser, new(big.Int).Exp(big.NewInt(10), big.NewInt(places), nil))
	}
	t.unscaled.Add(&t.unscaled, n)
}

// plus returns the sum of the total and a column's value, as a value of that column.
func (t *total) plus(typ schema.Type, v value.Value) (value.Value, error) {
	sum := total{tooLong: t.tooLong}
	sum.add(typ, v, +1)
	sum.addScaled(new(big.Int).Set(&t.unscaled), t.scale)
	switch {
	case sum.tooLong:
		return nil, spell.ErrDigits
	case typ.Kind == schema.Decimal:
		return value.Decimal(&sum.unscaled, sum.scale), nil
	default:
		return literal.Bind(typ, literal.Text(sum.unscaled.String()))
	}
}
