package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

func (a *app) modelApplyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "apply FILE",
		Short: "Give a store its model, and create the helper tables",
		Long: `Replicate a model file ("-" is standard input), and create its helper tables. It
replaces the store's model, and is refused if existing rows would have to be converted.`,
		Example: "  lockstep model apply examples/library/model.yaml",
		Args:    takes("FILE"),
		RunE:    a.action(a.applyModel),
	}
}

func (a *app) applyModel(ctx context.Context, args []string) error {
	source, name, err := a.readText(ctx, args[0])
	if err != nil {
		return err
	}
	response, err := admin(ctx, a, adminClient.ApplyModel, &pb.ApplyModelRequest{Source: source, File: strings.ToValidUTF8(name, "?")})
	if err != nil {
		return err
	}
	m, verb := response.GetModel(), "now has"
	if !response.GetChanged() {
		verb = "already has"
	}
	helpers := each(m.GetHelpers(), func(h *pb.Model_Helper) helperJSON { return helperJSON{h.GetTable(), h.GetWhy()} })
	return a.reportModel(modelJSON{Store: m.GetStore(), Helpers: helpers, Changed: new(response.GetChanged())}, "store "+m.GetStore()+" "+verb+" the model")
}
