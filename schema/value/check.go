package value

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/lockstep-tx/lockstep/schema"
)

// Check returns an error unless Cassandra would accept v as a t. Null is valid.
// So is a value of no bytes, for the types that are old enough to allow one.
//
// It is stricter than Cassandra about bytes that no driver would write: text
// must be standard UTF-8, a decimal must have digits, nothing may follow a
// duration, and the size of a collection must not be negative.
func Check(t schema.Type, v Value) error {
	if v == nil {
		return nil
	}
	if err := check(t, v); err != nil {
		return invalid(t, err)
	}
	return nil
}

func check(t schema.Type, v Value) error {
	if len(v) == 0 {
		switch t.Kind {
		case schema.TinyInt, schema.SmallInt, schema.Date, schema.Time, schema.Duration,
			schema.List, schema.Set, schema.Map, schema.Vector, schema.JSON, schema.Microstamp:
			return errors.New("it is empty")
		}
		return nil
	}
	if want := width(t.Kind); want > 0 && len(v) != want {
		return fmt.Errorf("its length is %d, not %d", len(v), want)
	}
	switch t.Kind {
	case schema.ASCII:
		if slices.Max(v) >= utf8.RuneSelf {
			return errors.New("it has a byte above 127")
		}
	case schema.Text:
		if !utf8.Valid(v) {
			return errors.New("it is not UTF-8")
		}
	case schema.JSON:
		return checkJSON(v)
	case schema.Inet:
		if len(v) != 4 && len(v) != 16 {
			return fmt.Errorf("its length is %d, not 4 or 16", len(v))
		}
	case schema.TimeUUID:
		if version := uuidVersion(v); version != 1 {
			return fmt.Errorf("its version is %d, not 1", version)
		}
	case schema.Decimal:
		if len(v) <= 4 {
			return errShort
		}
	case schema.Duration:
		_, _, _, err := v.Duration()
		return err
	case schema.List, schema.Set, schema.Map, schema.Tuple, schema.UserType, schema.Vector:
		return checkParts(t, v)
	}
	return nil
}

func checkParts(t schema.Type, v Value) error {
	parts, err := split(t, v)
	if err != nil {
		return err
	}
	for i, part := range parts {
		if part == nil && isCollection(t) {
			return errors.New("it holds a null")
		}
		if err := Check(partType(t, i), part); err != nil {
			return fmt.Errorf("part %d is %w", i+1, err)
		}
	}
	return nil
}

func uuidVersion(v Value) byte { return v[6] >> 4 }
