package main

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

func (a *app) modelApplyCommand() *cobra.Command {
	var request pb.ApplyModelRequest
	var noWait bool
	command := &cobra.Command{
		Use:   "apply FILE",
		Short: "Give a store its model, and fill the tables that are new to it",
		Long: `Replace the model of a store with a file ("-" is standard input), and create its helper
tables. The cluster then fills the helpers, the empty tables and the new columns from the
rows that are there, while transactions go on. Other tables are taken as they are.

The command waits for that backfill, and gives up once it has been failing for --timeout.
The backfill goes on without the command. To wait for it again, apply the same file,
with another --rate to change its pace.`,
		Example: `  lockstep model apply examples/library/model.yaml
  lockstep model apply examples/library/model.yaml --dry-run
  lockstep model apply examples/library/model.yaml --rate 5000 --no-wait`,
		Args: takes("FILE"),
		RunE: a.action(func(ctx context.Context, args []string) error { return a.applyModel(ctx, args[0], &request, !noWait) }),
	}
	flags := command.Flags()
	flags.BoolVar(&request.DryRun, "dry-run", false, "say what it would create, fill and read, and change nothing")
	flags.Uint32Var(&request.Rate, "rate", 0, "the most rows that the backfill reads or writes in a second (default: no limit)")
	flags.BoolVar(&noWait, "no-wait", false, "return while the backfill goes on")
	return command
}

type appliedJSON struct {
	modelJSON
	Changed  bool          `json:"changed"`
	DryRun   bool          `json:"dry_run,omitempty"`
	DDL      string        `json:"ddl,omitempty"`
	Adopted  []string      `json:"adopted,omitempty"`
	Backfill *backfillJSON `json:"backfill,omitempty"`
	// Filled says that no backfill is left to do.
	Filled bool `json:"filled"`
}

func (a *app) applyModel(ctx context.Context, path string, request *pb.ApplyModelRequest, wait bool) error {
	source, name, err := a.readText(ctx, path)
	if err != nil {
		return err
	}
	request.Source, request.File = source, strings.ToValidUTF8(name, "?")
	response, err := admin(ctx, a, adminClient.ApplyModel, request)
	if err != nil {
		return err
	}
	m := response.GetModel()
	helpers := each(m.GetHelpers(), func(h *pb.Model_Helper) helperJSON { return helperJSON{h.GetTable(), h.GetWhy()} })
	result := appliedJSON{
		modelJSON: modelJSON{Store: m.GetStore(), Helpers: helpers}, Changed: response.GetChanged(), DryRun: request.GetDryRun(),
		DDL: response.GetDdl(), Adopted: response.GetAdopted(), Backfill: newBackfillJSON(m), Filled: m.GetBackfill() == nil,
	}
	if !a.json {
		if err := a.printApplication(result); err != nil {
			return err
		}
	}
	if wait && !result.Filled && !result.DryRun {
		err = a.awaitBackfill(ctx, result.Store)
		result.Filled = err == nil
	}
	gaveUp := err != nil
	return errors.Join(err, report(a, result, func() error {
		if gaveUp {
			return nil
		}
		return a.concludeApplication(result)
	}))
}

func (a *app) printApplication(result appliedJSON) error {
	state := "now has"
	if !result.Changed {
		state = "already has"
	} else if result.DryRun {
		state = "would have"
	}
	var rows [][]string
	list := func(label string, items []string) {
		for _, item := range items {
			rows, label = append(rows, []string{label, item}), ""
		}
	}
	list("creates", strings.FieldsFunc(result.DDL, func(r rune) bool { return r == '\n' }))
	if b := result.Backfill; b != nil {
		list("fills", each(b.Fills, fillJSON.String))
		list("reads", b.Reads)
	}
	list("takes as it is", result.Adopted)
	return cmp.Or(a.printModel(result.modelJSON, "store "+result.Store+" "+state+" the model"), a.table(rows))
}

func (a *app) concludeApplication(result appliedJSON) (err error) {
	switch {
	case result.DryRun:
		return a.say("dry run: nothing changed")
	case !result.Filled:
		a.note("%s", backfillGoesOn)
	case result.Backfill != nil:
		err = a.say("filled %s", count(len(result.Backfill.Fills), "table"))
	}
	if len(result.Adopted) > 0 {
		a.note("To see whether the copies agree, run `lockstep verify %s`", result.Store)
	}
	return err
}
