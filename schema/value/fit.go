package value

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lockstep-tx/lockstep/schema"
)

// Fit returns an error unless a column takes v, which is valid for its type, with
// nothing lost. SQL stores would round or cut some such values in silence.
func Fit(c *schema.Column, v Value) error {
	switch {
	case c.Generated:
		return errors.New("the store generates it, so it cannot be written")
	case v == nil && c.Required:
		return errors.New("it cannot be null")
	case v == nil:
		return nil
	case len(c.Choices) > 0 && !slices.ContainsFunc(c.Choices, func(choice string) bool { return choice == string(v) }):
		return fmt.Errorf("want one of %.200s", strings.Join(c.Choices, ", "))
	case c.Precision > 0 && c.Type.Kind == schema.Decimal:
		return fitDecimal(c, v)
	case c.Length == 0 || len(v) <= c.Length:
		return nil
	case c.Type.Kind == schema.Blob:
		return fmt.Errorf("it has %d bytes, and the column holds %d", len(v), c.Length)
	case utf8.RuneCount(v) > c.Length:
		return fmt.Errorf("it has %d characters, and the column holds %d", utf8.RuneCount(v), c.Length)
	default:
		return nil
	}
}

func fitDecimal(c *schema.Column, v Value) error {
	if len(v) <= 4 {
		return nil
	}
	scale := int(v[:4].Int64())
	digits, _ := decimalDigits(make([]byte, 0, 20), v)
	switch zeros := len(digits) - len(bytes.TrimRight(digits, "0")); {
	case zeros == len(digits):
		return nil
	case scale-zeros > c.Scale:
		return fmt.Errorf("it would be rounded: the column holds %d digits after the point", c.Scale)
	case len(digits)-scale > c.Precision-c.Scale:
		return fmt.Errorf("it is too large: the column holds %d digits before the point", c.Precision-c.Scale)
	default:
		return nil
	}
}
