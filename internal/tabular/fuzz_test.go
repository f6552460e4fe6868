package tabular

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lockstep-tx/lockstep/internal/literal"
)

// FuzzRead checks that any bytes give well-formed rows, rejects or an error, and the
// same ones when they are packed.
func FuzzRead(f *testing.F) {
	for _, text := range []string{
		clean, "sep=;\nTitle;;\n\nID;Unit Price;Added\n1;1.234,5;1/2/24 3:04 PM\r\n", "id\tadded\n1\t45322.5\n", `{"id":1,"added":"Jan 31, 2024"}`,
	} {
		for choice := range uint8(18) {
			f.Add(text, choice)
		}
	}
	f.Fuzz(func(t *testing.T, text string, choice uint8) {
		options := Options{Decimal: DecimalMark(choice % 3)}
		if format := []string{"", "dd/mm/yy", "mdy", "yymmdd", "unix", "excel"}[choice/3%6]; format != "" {
			options.Dates = must(ParseDateFormat(format))
		}
		lines := readText(t, text, items, options)
		if !strings.HasPrefix(text, string(gzipMagic)) {
			require.Equal(t, lines, readText(t, zipped(t, text), items, options))
		}
	})
}

func TestTextSurvives(t *testing.T) {
	cell := rapid.OneOf(rapid.StringOf(rapid.RuneFrom([]rune(",;\t|\" \n0aé="))), rapid.SampledFrom([]string{"word", "note", "007", "1,5"}))
	rapid.Check(t, func(r *rapid.T) {
		var file strings.Builder
		w := csv.NewWriter(&file)
		w.Comma, w.UseCRLF = rapid.SampledFrom([]rune(",;\t|")).Draw(r, "delimiter"), rapid.Bool().Draw(r, "CRLF")
		require.NoError(r, w.Write([]string{"word", "meaning", "note"}))
		var want []string
		for _, row := range rapid.SliceOf(rapid.SliceOfN(cell, 3, 3)).Draw(r, "rows") {
			if w.Flush(); !isEmptyRow(row) {
				spell := func(i int) []byte { return literal.AppendJSON(nil, literal.Text(row[i])) }
				want = append(want, fmt.Sprintf("%d: word=%s meaning=%s note=%s", 1+strings.Count(file.String(), "\n"), spell(0), spell(1), spell(2)))
			}
			require.NoError(r, w.Write(row))
		}
		w.Flush()
		require.Equal(r, want, readText(t, file.String(), words, Options{Null: "NULL"}))
	})
}
