package tabular

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/lockstep-tx/lockstep/schema"
)

// speller turns the text of one source into spellings that the leader binds. What it
// does not recognize it passes on, for the leader to judge.
type speller struct {
	dates   DateFormat
	decimal DecimalMark
	// decoded says that bytes which the encoding lacks have become U+FFFD.
	decoded bool

	// Semicolons come from places that write 1.234 for 1234. So such a number stays in
	// doubt, unless another of the source's shows the point to be decimal.
	semicolons, pointSeen bool
	doubt                 error
	line, doubtLine       uint64
}

func newSpeller(options Options) speller {
	return speller{dates: options.Dates, decimal: options.Decimal, decoded: options.Encoding != nil}
}

func isText(column *schema.Column) bool {
	return column.Type.Kind == schema.Text || column.Type.Kind == schema.ASCII
}

func (s *speller) checkEncoding(text string) error {
	switch {
	case !utf8.ValidString(text):
		return errNotUTF8
	case s.decoded && strings.Contains(text, "\uFFFD"):
		return errors.New("it has bytes that the encoding does not define: check --encoding")
	}
	return nil
}

func (s *speller) respell(column *schema.Column, text string) (string, error) {
	if err := s.checkEncoding(text); err != nil {
		return "", err
	}
	switch column.Type.Kind {
	case schema.TinyInt, schema.SmallInt, schema.Int, schema.BigInt, schema.VarInt, schema.Counter:
		return s.number(strings.TrimSpace(text), true)
	case schema.Decimal, schema.Float, schema.Double:
		return s.number(strings.TrimSpace(text), false)
	case schema.Date, schema.Timestamp, schema.Microstamp:
		return s.dates.respell(strings.TrimSpace(text))
	case schema.Time:
		return respellClock(oneSpace(text))
	case schema.Boolean:
		return respellBoolean(strings.TrimSpace(text))
	}
	return text, nil
}

func respellBoolean(text string) (string, error) {
	switch strings.ToLower(text) {
	case "true", "t", "yes", "y", "on", "1":
		return "true", nil
	case "false", "f", "no", "n", "off", "0":
		return "false", nil
	}
	return "", errors.New("want true or false, yes or no, or 1 or 0")
}

// oneSpace makes each run of any kind of space a plain one, and drops those at the ends.
func oneSpace(text string) string { return strings.Join(strings.Fields(text), " ") }
