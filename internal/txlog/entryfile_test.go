package txlog

import (
	"context"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFailedWriteStopsTheNode(t *testing.T) {
	for name, reaches := range map[string]bool{"before the entry is written": false, "after it is written": true} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			var failing atomic.Bool
			var failures atomic.Int32
			settings := alone(t, dir)
			settings.Disk = func(write func() error) error {
				if !failing.Load() {
					return write()
				}
				if failures.Add(1); reaches {
					_ = write()
				}
				return syscall.EIO
			}
			l, e, stop := lead(t, settings)
			c := begin(t, e)
			failing.Store(true)
			_, err := e.Decide(Decision{ID: c.ID, Seq: c.Attempt.Seq})
			require.ErrorIs(t, err, ErrDeposed)
			require.ErrorIs(t, context.Cause(l.Context()), syscall.EIO)
			require.ErrorContains(t, context.Cause(l.Context()), "the log in "+dir+" cannot be written")
			stop()
			require.EqualValues(t, 1, failures.Load(), "nothing is written after a failure")

			// That is why the outcome was unknown.
			l, _, _ = lead(t, alone(t, dir))
			require.Equal(t, reaches, l.Lookup(c.ID).State == Committed)
		})
	}
}
