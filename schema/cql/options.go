package cql

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep-tx/lockstep/internal/limits"
	"github.com/lockstep-tx/lockstep/internal/suggest"
	"github.com/lockstep-tx/lockstep/schema"
)

// optionKind describes the values that an option takes.
type optionKind string

const (
	textOption     optionKind = "a string"
	booleanOption  optionKind = "true or false"
	wholeOption    optionKind = "a whole number that is not negative"
	fractionOption optionKind = "a number from 0 to 1"
	mapOption      optionKind = "a map such as {'name': 'value'}"
)

// tableOptions are those of Cassandra 5.0.
var tableOptions = map[string]optionKind{
	"additional_write_policy":     textOption,
	"allow_auto_snapshot":         booleanOption,
	"bloom_filter_fp_chance":      fractionOption,
	"caching":                     mapOption,
	"cdc":                         booleanOption,
	"comment":                     textOption,
	"compaction":                  mapOption,
	"compression":                 mapOption,
	"crc_check_chance":            fractionOption,
	"default_time_to_live":        wholeOption,
	"extensions":                  mapOption,
	"gc_grace_seconds":            wholeOption,
	"incremental_backups":         booleanOption,
	"max_index_interval":          wholeOption,
	"memtable":                    textOption,
	"memtable_flush_period_in_ms": wholeOption,
	"min_index_interval":          wholeOption,
	"read_repair":                 textOption,
	"speculative_retry":           textOption,
}

// droppedOptions appear in the output of DESCRIBE and are not passed on. The
// first two went with Cassandra 3, and an id belongs to the table described.
var droppedOptions = wordSet("dclocal_read_repair_chance read_repair_chance id")

// options is what a WITH clause says that matters outside Cassandra.
type options struct {
	order      []name
	descending []bool
	ttl        int32
	ttlAt      position
}

func (p *parser) options() options {
	var o options
	seen := map[string]bool{}
	joiner := "WITH"
	for more := p.drop("WITH"); more; more = p.drop("AND") {
		mark, start := len(p.kept), p.tok
		p.insert(joiner)
		p.tok.spaced = true
		option := p.option(&o)
		if seen[option] {
			start.fail("%s is given twice", option)
		}
		seen[option] = true
		if droppedOptions[option] {
			p.kept = p.kept[:mark]
		} else {
			joiner = "AND"
		}
	}
	return o
}

// option reads one option into o, and returns its name.
func (p *parser) option(o *options) string {
	if p.sees("COMPACT", "STORAGE") {
		p.tok.fail("Lockstep does not support COMPACT STORAGE, whose rows behave differently: leave it out")
	}
	if p.accept("CLUSTERING") {
		p.expect("ORDER", "BY")
		p.list(func() {
			o.order = append(o.order, p.name("a column"))
			o.descending = append(o.descending, p.sees("DESC"))
			if !p.accept("ASC") && !p.accept("DESC") {
				p.expected("ASC or DESC")
			}
		})
		return "CLUSTERING ORDER"
	}

	n := p.name("a table option")
	kind, known := tableOptions[n.text]
	if !known && !droppedOptions[n.text] {
		n.fail("unknown table option %q%s", n.text, suggest.Hint(n.text, slices.Sorted(maps.Keys(tableOptions))))
	}
	p.expect("=")
	start := p.tok
	if (kind == mapOption) != p.sees("{") {
		start.fail("%s takes %s", n.text, cmp.Or(kind, "a single value"))
	}
	if kind == mapOption {
		if keys := p.optionMap(); n.text == "compaction" && !slices.Contains(keys, "class") {
			start.fail("compaction needs a 'class'")
		}
		return n.text
	}
	text := p.constant()
	if !kind.allows(text) {
		start.fail("%s takes %s, not %q", n.text, kind, text)
	}
	if n.text == "default_time_to_live" {
		seconds, _ := strconv.Atoi(text) // allows has parsed it
		if longest := int(limits.TTL / time.Second); seconds > longest {
			start.fail("default_time_to_live is at most %d seconds, which is 20 years", longest)
		}
		o.ttl, o.ttlAt = int32(seconds), start.position
	}
	return n.text
}

func (k optionKind) allows(text string) bool {
	switch k {
	case booleanOption:
		return slices.Contains([]string{"true", "false", "yes", "no", "1", "0"}, strings.ToLower(text))
	case wholeOption:
		n, err := strconv.Atoi(text)
		return err == nil && 0 <= n && n <= math.MaxInt32
	case fractionOption:
		x, err := strconv.ParseFloat(text, 64)
		return err == nil && 0 <= x && x <= 1
	default:
		return true
	}
}

// optionMap reads a map of constants, and returns its keys.
func (p *parser) optionMap() (keys []string) {
	p.expect("{")
	for !p.accept("}") {
		if len(keys) > 0 && !p.accept(",") {
			p.expected(`"," or "}"`)
		}
		keys = append(keys, p.mapConstant())
		p.expect(":")
		p.mapConstant()
	}
	return keys
}

// mapConstant is like constant, but takes no bare word for a string.
func (p *parser) mapConstant() string {
	if p.tok.kind == word && isLetter(p.tok.text[0]) && !p.sees("true") && !p.sees("false") {
		p.expected("a string in single quotes")
	}
	return p.constant()
}

// constant reads a string, or the tokens that touch to form a number, UUID or word.
func (p *parser) constant() string {
	if p.tok.kind == quotedText {
		return p.next().value()
	}
	if p.tok.kind != word && !p.sees("-") {
		p.expected("a number, or a string in single quotes")
	}
	var text strings.Builder
	text.WriteString(p.next().text)
	for !p.tok.spaced && (p.tok.kind == word || p.sees(".") || p.sees("-") || p.sees("+")) {
		text.WriteString(p.next().text)
	}
	return text.String()
}

// apply sets the options on a table whose key is arranged.
func (o options) apply(t *schema.Table) {
	t.DefaultTTL = o.ttl
	for place, n := range o.order {
		switch i := column(t, n); {
		case i < t.PartitionKey || i >= t.KeyLen():
			n.fail("CLUSTERING ORDER names %s, which is not a clustering column", n.text)
		case i < t.PartitionKey+place:
			n.fail("CLUSTERING ORDER names %s twice", n.text)
		case i > t.PartitionKey+place:
			n.fail("CLUSTERING ORDER follows the primary key, so %s comes before %s", t.Columns[t.PartitionKey+place].Name, n.text)
		default:
			t.Columns[i].Descending = o.descending[place]
		}
	}
}
