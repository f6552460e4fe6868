package acceptance

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep-tx/lockstep/internal/clustertest"
	"github.com/lockstep-tx/lockstep/internal/devcluster"
	"github.com/lockstep-tx/lockstep/tx"
)

const benchDDL = `
	CREATE TABLE a (id bigint PRIMARY KEY, payload text);
	CREATE TABLE b (id bigint PRIMARY KEY, payload text);
	CREATE TABLE c (id bigint PRIMARY KEY, payload text);`

var payload = strings.Repeat("x", 200)

func commitThreeRows(b *testing.B, client *tx.Client, id int64) {
	t := tx.Begin(client)
	for _, table := range []string{"local.a", "local.b", "local.c"} {
		t.Put(table, tx.Row{"id": id, "payload": payload})
	}
	receipt, err := t.Commit(b.Context())
	if assert.NoError(b, err) {
		assert.True(b, receipt.Promoted)
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// BenchmarkGroupCommit compares 64 clients with one, in alternating rounds. Its
// nodes run in this process, where their metrics can be read, but they speak over
// loopback and sync to disk as any others do.
func BenchmarkGroupCommit(b *testing.B) {
	const rounds, round = 5, 2 * time.Second
	c := clustertest.New(b, clustertest.Config{Stores: map[string]string{"local": ""}, DDL: benchDDL})
	var ids atomic.Int64
	rate := func(clients int) float64 {
		first, began := ids.Load(), time.Now()
		var running sync.WaitGroup
		for range clients {
			running.Go(func() {
				for time.Since(began) < round {
					commitThreeRows(b, c.Client, ids.Add(1))
				}
			})
		}
		running.Wait()
		return float64(ids.Load()-first) / time.Since(began).Seconds()
	}

	var one, many, ratios []float64
	groups := map[string][]float64{}
	for b.Loop() {
		for range rounds {
			alone := rate(1)
			before := groupSizes(b, c)
			together := rate(64)
			for phase, after := range groupSizes(b, c) {
				if calls := after.groups - before[phase].groups; calls > 0 {
					groups[phase] = append(groups[phase], (after.items-before[phase].items)/calls)
				}
			}
			one, many, ratios = append(one, alone), append(many, together), append(ratios, together/alone)
		}
	}
	require.Len(b, clustertest.Rows(b, c.Stores["local"].Direct, "c"), int(ids.Load()))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(one), "tx/s@1")
	b.ReportMetric(median(many), "tx/s@64")
	b.ReportMetric(median(ratios), "speedup")
	for phase, sizes := range groups {
		b.ReportMetric(median(sizes), "tx/"+phase)
	}
}

type tally struct{ items, groups float64 }

// groupSizes returns the totals of lockstep_group_size by phase, over all nodes.
func groupSizes(b *testing.B, c *clustertest.Cluster) map[string]tally {
	totals := map[string]tally{}
	for _, n := range c.Nodes {
		families, err := n.Registry.Gather()
		require.NoError(b, err)
		for _, family := range families {
			if family.GetName() != "lockstep_group_size" {
				continue
			}
			for _, metric := range family.GetMetric() {
				phase, h := metric.GetLabel()[0].GetValue(), metric.GetHistogram()
				totals[phase] = tally{totals[phase].items + h.GetSampleSum(), totals[phase].groups + float64(h.GetSampleCount())}
			}
		}
	}
	return totals
}

// BenchmarkFailover times the first commit after SIGKILL to the leader, from the kill.
func BenchmarkFailover(b *testing.B) {
	const kills = 21
	c := start(b, benchDDL, devcluster.Store{Name: "local"})
	var waits []float64
	for b.Loop() {
		for i := range int64(kills) {
			commitThreeRows(b, c.client, 2*i)
			leader, err := c.Leader(b.Context())
			require.NoError(b, err)
			began := time.Now()
			leader.Kill()
			commitThreeRows(b, c.client, 2*i+1)
			waits = append(waits, float64(time.Since(began).Milliseconds()))
			require.NoError(b, leader.Start())
			// A node that has just started is a candidate sooner than a settled follower.
			time.Sleep(time.Second)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(waits), "median-ms")
	b.ReportMetric(slices.Max(waits), "max-ms")
}
