package participanttest

import (
	"math"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/participant"
	"github.com/lockstep-tx/lockstep/schema/value"
)

func testCells(f *fixture) {
	f.commit(f.insert("items", "1, 1", `"v": "z", "w": 9`))
	f.commit(f.set("items", "1, 1", `"v": "a"`))
	f.requireRows("items", `a=1 b=1 v="a" w=9`)
	f.commit(f.insert("items", "1, 1", `"data": "0x01"`))
	f.requireRows("items", `a=1 b=1 data="0x01" v="a" w=9`)
}

func testNullAndEmpty(f *fixture) {
	f.commit(f.insert("items", "1, 1", `"v": "x", "w": 1, "data": "0x01"`))
	f.commit(f.set("items", "1, 1", `"v": "", "data": null`))
	f.requireRows("items", `a=1 b=1 v="" w=1`)
	f.commit(f.set("items", "1, 1", `"v": null, "data": "0x"`))
	f.requireRows("items", `a=1 b=1 data="0x" w=1`)

	// Old clients wrote numbers of no bytes, and they too differ from null.
	if !f.harness.SQL {
		f.commit(with(f.set("items", "1, 1", ""), "w", value.Value{}, 0))
		require.Equal(f.t, value.Value{}, f.scan(f.span("items", ""))[0][f.table("items").Index("w")])
	}

	f.commit(f.insert("fleeting", `""`, ""), f.insert("fleeting", `"a"`, ""))
	f.requireRows("fleeting", `c=""`, `c="a"`)
	f.requireSpan(f.span("fleeting", `""`), `c=""`)
	span := f.span("fleeting", "")
	span.Limit = 1
	f.requireSpan(span, `c=""`, `c="a"`)
	span.Lower = &participant.Bound{Value: value.Value{}}
	f.requireSpan(span, `c="a"`)
}

func testLiveness(f *fixture) {
	f.commit(f.insert("items", "1, 0", ""), f.insert("items", "2, 0", `"w": 2`),
		f.set("items", "3, 0", `"w": 3`), f.set("items", "4, 0", `"w": null`))
	f.requireRows("items", "a=1 b=0", "a=2 b=0 w=2", "a=3 b=0 w=3")
	f.commit(f.set("items", "2, 0", `"w": null`), f.set("items", "3, 0", `"w": null`))
	f.requireRows("items", "a=1 b=0", "a=2 b=0")

	// Clearing ends liveness, and a static value keeps no row alive.
	f.commit(f.set("items", "", `"rank": 1`), f.clear("items", "1, 0", `"w": 1`))
	f.commit(f.set("items", "1, 0", `"w": null`))
	f.requireRows("items", "a=2 b=0 rank=1")
}

func testClear(f *fixture) {
	for name, c := range map[string]struct {
		key  string
		want []string
	}{
		"Partition": {"", []string{`a=1 b=1 v="new"`}},
		"Prefix":    {"1", []string{`a=0 b=1 rank=5 w=0`, `a=1 b=1 rank=5 v="new"`, `a=2 b=1 rank=5 w=0`}},
		"Row":       {"1, 1", []string{`a=0 b=1 rank=5 w=0`, `a=1 b=2 rank=5 w=0`, `a=1 b=1 rank=5 v="new"`, `a=2 b=1 rank=5 w=0`}},
	} {
		f.run(name, func(f *fixture) {
			// This partition's key starts with that of the one being cleared.
			neighbor := f.insert("items", "1, 1", "")
			neighbor.Key[0] = append(neighbor.Key[0], 0)
			writes := []participant.Write{neighbor, f.set("items", "", `"rank": 5`)}
			for _, key := range []string{"0, 1", "1, 1", "1, 2", "2, 1"} {
				writes = append(writes, f.insert("items", key, `"w": 0`))
			}
			f.commit(writes...)

			if c.key == "1, 1" {
				f.commit(f.clear("items", c.key, `"v": "new"`))
			} else {
				f.commit(f.clear("items", c.key, ""), f.set("items", "1, 1", `"v": "new"`))
			}
			f.requireRows("items", c.want...)
			f.commit(f.clear("items", c.key, ""))
			f.requireSpan(f.span("items", c.key))

			span := f.span("items", "")
			span.Key = neighbor.Key
			require.Len(f.t, f.scan(span), 1)
		})
	}
	f.commit(f.insert("notes", "", `"v": "x", "tags": [1]`))
	f.commit(f.clear("notes", "", `"tags": [2]`))
	f.requireRows("notes", "tags=[2]")
	f.commit(f.clear("notes", "", ""))
	f.requireRows("notes")
}

func testStatics(f *fixture) {
	f.requireStatics("items")
	f.commit(f.set("items", "", `"owner": "Ann", "rank": 1`))
	f.requireStatics("items", `owner="Ann" rank=1`)
	f.requireRows("items")
	f.requireSpan(f.span("items", "1, 1"))

	f.commit(f.set("items", "", `"rank": 2`), f.insert("items", "1, 1", `"w": 1`), f.insert("items", "2, 2", ""))
	f.requireRows("items", `a=1 b=1 owner="Ann" rank=2 w=1`, `a=2 b=2 owner="Ann" rank=2`)
	f.requireSpan(f.span("items", "2, 2"), `a=2 b=2 owner="Ann" rank=2`)
	f.requireStatics("items", `owner="Ann" rank=2`)

	f.commit(f.set("items", "", `"owner": null, "rank": null`))
	f.requireStatics("items")
	f.requireRows("items", "a=1 b=1 w=1", "a=2 b=2")

	f.commit(f.set("items", "", `"owner": "Bo"`))
	f.commit(f.clear("items", "", `"rank": 3`))
	f.requireStatics("items", "rank=3")
	f.requireRows("items")

	f.commit(f.insert("notes", "", `"v": "x"`))
	f.requireStatics("notes")
}

func testCollections(f *fixture) {
	f.commit(f.put("notes", "", `"log": ["b", "a", "b"], "tags": [1, 2], "scores": {"a": 1}, "at": {"x": 1, "label": "here"}`))
	f.requireRows("notes", `at={"x":1,"label":"here"} log=["b","a","b"] scores={"a":1} tags=[1,2]`)

	// A write replaces the whole value, and merges nothing.
	f.commit(f.set("notes", "", `"log": ["c"], "tags": [3], "scores": {"b": 2}, "at": {"x": 2}`))
	f.requireRows("notes", `at={"x":2,"label":null} log=["c"] scores={"b":2} tags=[3]`)

	// An empty one is null unless it is frozen.
	w := f.set("notes", "", "")
	for _, c := range f.table("notes").Columns {
		if len(c.Type.Elems) > 0 {
			w = with(w, c.Name, value.Join(c.Type, make([]value.Value, len(c.Type.Fields))), 0)
		}
	}
	f.commit(w)
	f.requireRows("notes", "fixed=[]")
}

func testCounters(f *fixture) {
	f.commit(f.set("counts", "1", `"hits": 0`))
	f.requireRows("counts", "c=1 hits=0")
	f.commit(f.set("counts", "", `"total": 7`), f.set("counts", "1", `"misses": 2`))
	for _, target := range []int64{5, 5, -3, math.MaxInt64, math.MinInt64, 0} {
		text := strconv.FormatInt(target, 10)
		f.commit(f.set("counts", "1", `"hits": `+text))
		f.requireRows("counts", "c=1 hits="+text+" misses=2 total=7")
	}
	f.commit(f.set("counts", "", `"total": 4`), f.set("counts", "2", `"hits": 1`))
	f.requireStatics("counts", "total=4")
}

func testTTL(f *fixture) {
	const short, long, wait = 1, 3600, 2
	living := func(ttl int32, w participant.Write) participant.Write {
		w.Live, w.TTL = true, ttl
		return w
	}
	expiring := func(key string, ttl int32) participant.Write {
		return with(f.set("items", key, ""), "w", int32Value(1), ttl)
	}
	f.commit(f.insert("items", "6, 0", ""), expiring("7, 0", short), expiring("8, 0", 0))
	f.commit(
		with(with(f.set("items", "", ""), "owner", value.Value("Ann"), short), "rank", int32Value(1), long),
		living(short, expiring("1, 0", short)),
		living(long, expiring("2, 0", short)),
		living(short, expiring("3, 0", long)),
		with(expiring("4, 0", short), "v", value.Value("stays"), 0),
		expiring("5, 0", short),
		// The latest write decides, whether it shortens a life or lengthens it.
		living(short, f.set("items", "6, 0", "")),
		expiring("7, 0", 0),
		expiring("8, 0", short),
		with(f.set("notes", "", ""), "tags", f.set("notes", "", `"tags": [1]`).Cells[0].Value, short),
		f.insert("fleeting", `"a"`, `"v": "outlives the default"`),
	)
	late := f.stage(living(wait, f.set("items", "9, 0", "")))

	time.Sleep(wait*time.Second + 100*time.Millisecond)
	f.requireRows("items", "a=2 b=0 rank=1", "a=3 b=0 rank=1 w=1", `a=4 b=0 rank=1 v="stays"`, "a=7 b=0 rank=1 w=1")
	f.requireRows("notes")
	f.requireRows("fleeting", `c="a" v="outlives the default"`)

	// A TTL counts from the promotion, in whole seconds. On a stalled machine the
	// row may rightly be gone again.
	start := time.Now()
	f.promote(late)
	if rows := f.scan(f.span("items", "9")); time.Since(start) < (wait-1)*time.Second {
		require.Len(f.t, rows, 1)
	}
}

func testEqualKeys(f *fixture) {
	// Partitions differ by their bytes, and rows by their values.
	f.commit(f.insert("prices", "1.0, 5", `"v": "first"`), f.insert("prices", "1.00, 5", `"v": "second"`))
	f.requireSpan(f.span("prices", "1.0"), `amount=1.0 c=5 v="first"`)
	f.requireSpan(f.span("prices", "1.00"), `amount=1.00 c=5 v="second"`)
	f.requireSpan(f.span("prices", "1"))

	f.commit(f.set("prices", "1.0, 5.00", `"v": "third"`))
	for _, key := range []string{"1.0", "1.0, 5", "1.0, 5.0"} {
		rows := f.scan(f.span("prices", key))
		require.Len(f.t, rows, 1)
		require.Equal(f.t, value.Value("third"), rows[0][3])
	}
	f.commit(f.clear("prices", "1.0, 5.000", ""))
	f.requireSpan(f.span("prices", "1.0"))
	f.requireSpan(f.span("prices", "1.00"), `amount=1.00 c=5 v="second"`)
}
