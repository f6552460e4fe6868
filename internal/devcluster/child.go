package devcluster

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/lockstep-tx/lockstep/internal/coordinator"
)

// What a child says on its standard output. On its input it hears only steps.
const (
	saidReady = "ready"
	saidArmed = "armed"
	saidHeld  = "held"
)

// Child is a [Process] from the inside.
type Child struct {
	ctx    context.Context
	parent io.Writer
	holdAt atomic.Pointer[coordinator.Step]
	held   sync.Once
}

// NewChild listens to the parent on in, and answers on out.
func NewChild(in io.Reader, out io.Writer) *Child {
	ctx, cancel := context.WithCancel(context.Background())
	c := &Child{ctx: ctx, parent: out}
	go func() {
		defer cancel()
		for lines := bufio.NewScanner(in); lines.Scan(); {
			c.holdAt.Store(new(coordinator.Step(lines.Text())))
			c.say(saidArmed)
		}
	}()
	return c
}

// Context ends when the parent asks or dies, so that no child outlives it. A
// Ctrl-C is left to the parent.
func (c *Child) Context() context.Context { return c.ctx }

// Ready tells the parent that the child listens.
func (c *Child) Ready() { c.say(saidReady) }

// Trace holds a transaction if the parent asked for that at this step.
func (c *Child) Trace(step coordinator.Step) {
	if at := c.holdAt.Load(); at != nil && *at == step {
		c.held.Do(func() { c.say(saidHeld) })
		<-c.ctx.Done()
	}
}

func (c *Child) say(line string) { _, _ = fmt.Fprintln(c.parent, line) } // a dead parent also ends ctx
