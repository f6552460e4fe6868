package tabular

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/lockstep-tx/lockstep/internal/batch"
	"github.com/lockstep-tx/lockstep/schema"
)

// delimited reads CSV and TSV.
type delimited struct {
	in      *text
	csv     *csv.Reader
	speller speller
	null    string
	header  []string
	// columns has one for each field, which is nil if the header leaves it without a name.
	columns []*schema.Column
	names   []string
	title   string
	// above counts the lines before the header, which csv never sees.
	above uint64
	// last is the line on which the last field read starts.
	last   uint64
	fields []byte
}

func openDelimited(in *text, table *schema.Table, options Options) (Reader, error) {
	known := newColumns(table)
	h, above, aboveLine := findHeader(in.sample, known, options)
	if h.known == 0 {
		return nil, in.failure(uint64(max(h.line, 1)), h.missing(in.sample, known, options))
	}
	d := &delimited{in: in, speller: newSpeller(options), null: options.Null, header: h.names, above: uint64(h.line - 1), last: uint64(h.line)}
	d.speller.semicolons = h.delimiter == ';'
	var err error
	if d.columns, err = h.resolve(known); err != nil {
		return nil, in.failure(d.last, err)
	}
	for _, column := range d.columns {
		if column != nil {
			d.names = append(d.names, column.Name)
		}
	}
	if d.title, err = d.checkTitle(above, aboveLine, h); err != nil {
		return nil, err
	}

	in.sample, in.delimiter = in.sample[h.offset:], []byte(string(h.delimiter))
	d.csv = csv.NewReader(bufio.NewReaderSize(in, bufferBytes))
	d.csv.Comma, d.csv.FieldsPerRecord, d.csv.ReuseRecord, d.csv.TrimLeadingSpace = h.delimiter, -1, true, h.trimmed()
	if names, err := d.csv.Read(); err != nil || !slices.Equal(names, h.names) {
		return nil, in.failure(d.last, fmt.Errorf("the header does not end within the first %d KiB", sampleBytes>>10))
	}
	d.csv.TrimLeadingSpace = h.spaced
	return d, nil
}

func (d *delimited) Columns() []string { return d.names }
func (d *delimited) Skipped() string   { return d.title }

func (d *delimited) Next() (Row, error) {
	for {
		d.in.rowEnded()
		fields, err := d.csv.Read()
		if err != nil {
			return d.explain(err)
		}
		first, _ := d.csv.FieldPos(0)
		last, _ := d.csv.FieldPos(len(fields) - 1)
		if d.last = d.above + uint64(last); !isEmptyRow(fields) {
			return d.pack(d.above+uint64(first), fields), nil
		}
	}
}

func (d *delimited) explain(err error) (Row, error) {
	syntax, isSyntax := errors.AsType[*csv.ParseError](err)
	switch {
	case errors.Is(err, io.EOF) && d.speller.doubt != nil && !d.speller.pointSeen:
		return Row{}, d.in.failure(d.speller.doubtLine, d.speller.doubt)
	case errors.Is(err, io.EOF):
		return Row{}, io.EOF
	case !isSyntax:
		return Row{}, d.in.failure(d.last+1, err)
	}
	d.last = d.above + uint64(syntax.Line)
	reason := errors.New("a quote is not closed, or one inside the field is not doubled")
	if errors.Is(err, csv.ErrBareQuote) {
		reason = fmt.Errorf("a quote at byte %d is in a field that does not start with one: put the field in quotes, and double those inside it", syntax.Column)
	} else if syntax.Line > syntax.StartLine {
		reason = fmt.Errorf("%w; the field runs on to line %d", reason, d.last)
	}
	return rejected(d.above+uint64(syntax.StartLine), "", "", reason), nil
}

func (d *delimited) pack(line uint64, fields []string) Row {
	if len(fields) != len(d.columns) {
		return rejected(line, "", "", d.miscount(len(fields)))
	}
	if len(fields) > 1 && slices.Equal(fields, d.header) {
		return rejected(line, "", "", errors.New("it repeats the header: remove it, or import the joined files one by one"))
	}
	d.fields, d.speller.line = d.fields[:0], line
	for i, column := range d.columns {
		if column == nil {
			if !isBlank(fields[i]) {
				return rejected(line, "", fields[i], fmt.Errorf("field %d has no name in the header", i+1))
			}
		} else if err := d.append(column, fields[i]); err != nil {
			return rejected(line, column.Name, fields[i], err)
		}
	}
	return Row{Line: line, Fields: d.fields}
}

func (d *delimited) append(column *schema.Column, field string) error {
	if field != d.null && !isText(column) {
		if field = strings.TrimSpace(field); field == "" && d.null != "" {
			return fmt.Errorf("it is empty, and --null says that only %q is null", d.null)
		}
	}
	if field == d.null {
		d.fields = batch.AppendNull(d.fields)
		return nil
	}
	text, err := d.speller.respell(column, field)
	d.fields = batch.AppendText(d.fields, text)
	return err
}

func (d *delimited) miscount(fields int) error {
	if fields > len(d.columns) {
		return fmt.Errorf("it has %d fields, and the header %d: put a value that holds %q in quotes", fields, len(d.columns), d.csv.Comma)
	}
	return fmt.Errorf("it has only %d of the header's %d fields", fields, len(d.columns))
}
