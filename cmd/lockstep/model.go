package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

func (a *app) modelCommand() *cobra.Command {
	return parent("model", "Say which tables hold copies of which entities",
		a.modelInferCommand(),
		a.modelCheckCommand(),
		a.modelApplyCommand(),
		a.modelGenCommand(),
		&cobra.Command{
			Use:     "show STORE",
			Short:   "Print the model of a store, as it was applied",
			Example: "  lockstep model show local",
			Args:    takes("STORE"),
			RunE:    a.action(a.showModel),
		},
		&cobra.Command{
			Use:     "remove STORE",
			Short:   "Forget the model of a store, and leave its tables",
			Example: "  lockstep model remove local",
			Args:    takes("STORE"),
			RunE:    a.action(a.removeModel),
		})
}

type helperJSON struct {
	Table string `json:"table"`
	Why   string `json:"why"`
}

type modelJSON struct {
	Store   string       `json:"store"`
	Helpers []helperJSON `json:"helpers"`
	Diagram string       `json:"diagram,omitempty"`
}

func (a *app) printModel(result modelJSON, headline string) error {
	if result.Diagram != "" {
		return a.say("%s", printable(result.Diagram))
	}
	if len(result.Helpers) == 0 {
		return a.say("%s, and needs no helper table", headline)
	}
	if err := a.say("%s, and needs %s:", headline, count(len(result.Helpers), "helper table")); err != nil {
		return err
	}
	return a.table(each(result.Helpers, func(h helperJSON) []string { return []string{"", h.Table, h.Why} }))
}

type modelSourceJSON struct {
	Store    string        `json:"store"`
	Source   string        `json:"source"`
	Backfill *backfillJSON `json:"backfill,omitempty"`
}

func (a *app) showModel(ctx context.Context, args []string) error {
	client, err := a.cluster()
	if err != nil {
		return err
	}
	m, err := client.Model(ctx, args[0])
	if err != nil {
		return err
	}
	result := modelSourceJSON{m.GetStore(), m.GetSource(), newBackfillJSON(m)}
	return report(a, result, func() error {
		if result.Backfill != nil {
			defer a.note("backfill: %s", result.Backfill)
		}
		return a.say("%s", printable(strings.TrimRight(strings.ReplaceAll(result.Source, "\r\n", "\n"), "\n")))
	})
}

func (a *app) removeModel(ctx context.Context, args []string) error {
	if _, err := admin(ctx, a, adminClient.RemoveModel, &pb.RemoveModelRequest{Store: args[0]}); err != nil {
		return err
	}
	return report(a, map[string]string{"removed": args[0]}, func() error { return a.say("store %s has no model now; its tables are as they were", args[0]) })
}
