package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The garbage that may gather between collections: so many bytes, or a third of what is live.
// By default it is as much as is live. A busy node would then collect its few megabytes many
// times a second, and one with millions of outcomes would take twice their memory.
const (
	leastGarbage = 40 << 20
	leastPercent = 33
	// leastLive is the heap that Go assumes when less is live.
	leastLive = 4 << 20
)

// paceCollector sets the collector's pace anew after each collection, unless GOGC has set it.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(max(leastPercent, 100*leastGarbage/max(live[0].Value.Uint64(), leastLive))))
	runtime.AddCleanup(new([64]byte), func(struct{}) { paceCollector() }, struct{}{})
}
