package bench

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/lockstep-tx/lockstep/internal/bench/baseline"
)

// Workload is a kind of job.
type Workload struct {
	Name, Summary string

	// table returns the columns of one, by its position.
	table func(i int) baseline.Table
	// ways returns the contenders that go through Lockstep: the one to be judged, and
	// perhaps another to judge it by.
	ways func(r *run) []contender
	// The first store holds a model, the jobs are transfers, or they spare the last store.
	modelled, transfers, spares bool
	leastStores                 int
}

// Workloads returns them all, the default first.
func Workloads() []Workload {
	plain := func(r *run) []contender { return []contender{r.way("lockstep", r.byTables)} }
	return []Workload{{
		Name: "inserts", Summary: "a new row of 200 bytes in each table",
		table: plainTable, ways: plain, leastStores: 1,
	}, {
		Name: "transfers", Summary: "read two accounts, and write both",
		table: accountTable, ways: plain, transfers: true, leastStores: 1,
	}, {
		Name: "skewed", Summary: "transfers with Zipf 0.99 keys; lockstep-uniform has even ones",
		table: accountTable, transfers: true, leastStores: 1,
		ways: func(r *run) []contender {
			skewed := r.way("lockstep", r.byTables)
			skewed.skewed = true
			return []contender{skewed, r.way("lockstep-uniform", r.byTables)}
		},
	}, {
		Name: "planner", Summary: "a new entity that each table holds; lockstep-by-hand gives the rows itself",
		table: viewTable, modelled: true, leastStores: 1,
		ways: func(r *run) []contender {
			return []contender{r.way("lockstep", r.byEntity), r.way("lockstep-by-hand", r.byTables)}
		},
	}, {
		Name: "stalled", Summary: "inserts that spare the last store, while as many clients again wait for it; lockstep-healthy has neither",
		table: plainTable, spares: true, leastStores: 2,
		ways: func(r *run) []contender {
			stalled := r.way("lockstep", r.byTables)
			stalled.stalls = true
			return []contender{stalled, r.way("lockstep-healthy", r.byTables)}
		},
	}}
}

// Check returns an error unless it can run on so many stores and tables. Zero is the default of each.
func (w Workload) Check(stores, tables int) error {
	switch {
	case stores > 0 && stores < w.leastStores:
		return fmt.Errorf("the workload %s needs at least %d stores: repeat --store", w.Name, w.leastStores)
	case stores > 1 && w.modelled:
		return fmt.Errorf("the workload %s takes one --store, as a model does", w.Name)
	case tables > 0 && tables < max(stores, w.leastStores):
		return fmt.Errorf("--tables must be at least %d, one for each store", max(stores, w.leastStores))
	default:
		return nil
	}
}

func plainTable(int) baseline.Table {
	return baseline.Table{Numbers: []string{"id"}, Keys: 1, Payload: true}
}

func accountTable(int) baseline.Table {
	return baseline.Table{Numbers: []string{"id", "balance"}, Keys: 1}
}

// viewTable gives an entity by its id, and in all tables but the first by its owner.
func viewTable(i int) baseline.Table {
	if i == 0 {
		return baseline.Table{Numbers: []string{"id", "owner"}, Keys: 1, Payload: true}
	}
	return baseline.Table{Numbers: []string{"owner", "id"}, Keys: 2, Payload: true}
}

func (r *run) model() string {
	var text strings.Builder
	fmt.Fprintf(&text, "store: %s\nentities: {Item: {key: [id], attributes: [owner, payload]}}\ntables:\n", storeName(0))
	for _, t := range r.tables {
		fmt.Fprintf(&text, "  %s: {rows: Item, columns: {id: Item.id, owner: Item.owner, payload: Item.payload}}\n", t.Name)
	}
	return text.String()
}

const (
	payloadBytes = 200
	// itemsPerOwner is the size of a partition of the planner's views.
	itemsPerOwner = 4
)

// newLetters returns what payloads are cut from. It is far longer than a store looks back to compress.
func newLetters() string {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	text := make([]byte, 1<<20)
	for i := range text {
		text[i] = alphabet[rand.N(len(alphabet))]
	}
	return string(text)
}

// newRows returns a job of one new row for each table.
func (r *run) newRows(tables []*table) (job baseline.Job) {
	id, start := r.ids.Add(1), rand.N(len(r.letters)-payloadBytes)
	job.Rows = make([]baseline.Row, len(tables))
	for i, t := range tables {
		job.Rows[i] = baseline.Row{Table: &t.Table, Payload: r.letters[start : start+payloadBytes]}
		for _, column := range t.Numbers {
			if column == "id" {
				job.Rows[i].Numbers = append(job.Rows[i].Numbers, id)
			} else {
				job.Rows[i].Numbers = append(job.Rows[i].Numbers, id/itemsPerOwner)
			}
		}
	}
	return job
}
