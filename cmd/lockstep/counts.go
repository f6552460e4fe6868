package main

import (
	"cmp"
	"strconv"

	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

// rowCountJSON is a number of rows of one table in one store.
type rowCountJSON struct {
	Table string `json:"table"`
	Store string `json:"store"`
	Rows  uint64 `json:"rows"`
}

func newRowCountJSON(c *pb.RowCount) rowCountJSON {
	return rowCountJSON{c.GetTable(), c.GetStore(), c.GetRows()}
}

// printRowCounts prints counts, if there are any, under a heading that says what they count.
func (a *app) printRowCounts(heading string, counts []rowCountJSON) error {
	if len(counts) == 0 {
		return nil
	}
	rows := [][]string{{"TABLE", "STORE", heading}}
	for _, c := range counts {
		// A row that the transaction adds has no store until its parent is placed.
		rows = append(rows, []string{c.Table, cmp.Or(c.Store, "(new)"), strconv.FormatUint(c.Rows, 10)})
	}
	return a.table(rows)
}
