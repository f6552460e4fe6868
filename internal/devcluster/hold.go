package devcluster

import (
	"context"
	"fmt"

	"github.com/lockstep-tx/lockstep/internal/coordinator"
)

// HoldAt makes the transactions that reach a step stop there, on whichever node
// leads by then. [Cluster.Held] waits for it. All nodes must be running.
func (c *Cluster) HoldAt(ctx context.Context, step coordinator.Step) error {
	for _, p := range c.Nodes {
		if err := p.holdAt(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// Held returns the node on which a transaction has stopped. It stays stopped for
// as long as that node lives, and the others will stop nothing.
func (c *Cluster) Held(ctx context.Context) (*Process, error) {
	watching, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	found := make(chan *Process, len(c.Nodes))
	for _, p := range c.Nodes {
		go func() {
			err := p.await(watching, saidHeld)
			if cancel(err); err != nil {
				p = nil
			}
			found <- p
		}()
	}
	var held *Process
	for range c.Nodes {
		if p := <-found; p != nil {
			held = p
		}
	}
	if held == nil {
		return nil, fmt.Errorf("no transaction reached the step: %w", context.Cause(watching))
	}
	for _, p := range c.Nodes {
		if p != held {
			if err := p.holdAt(ctx, ""); err != nil {
				return nil, err
			}
		}
	}
	return held, nil
}

func (p *Process) holdAt(ctx context.Context, step coordinator.Step) error {
	if _, err := fmt.Fprintln(p.current().stdin, step); err != nil {
		return err
	}
	return p.await(ctx, saidArmed)
}
