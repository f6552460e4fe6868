package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/codec"
	"github.com/lockstep-tx/lockstep/internal/model"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
	"github.com/lockstep-tx/lockstep/schema"
	"github.com/lockstep-tx/lockstep/schema/cql"
)

func (a *app) modelCommand() *cobra.Command {
	var schemaFile string
	var diagram bool
	check := &cobra.Command{
		Use:   "check FILE",
		Short: "Check a model, and list the helper tables that it needs",
		Long: `Check a model file ("-" is standard input) against the tables of its store, or with
--schema against a CQL file, which needs no cluster. It changes nothing.`,
		Example: `  lockstep model check examples/library/model.yaml --schema examples/library/schema.cql
  lockstep model check examples/library/model.yaml --diagram`,
		Args: takes("FILE"),
		RunE: a.action(func(ctx context.Context, args []string) error { return a.checkModel(ctx, args[0], schemaFile, diagram) }),
	}
	check.Flags().StringVar(&schemaFile, "schema", "", "a CQL file with the tables, instead of the store's")
	check.Flags().BoolVar(&diagram, "diagram", false, "print the model and its tables as Mermaid")

	return parent("model", "Say which tables hold copies of which entities", check,
		&cobra.Command{
			Use:   "apply FILE",
			Short: "Give a store its model, and create the helper tables",
			Long: `Replicate a model file ("-" is standard input), and create its helper tables. It
replaces the store's model, and is refused if existing rows would have to be converted.`,
			Example: "  lockstep model apply examples/library/model.yaml",
			Args:    takes("FILE"),
			RunE:    a.action(a.applyModel),
		},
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
	Changed *bool        `json:"changed,omitempty"`
	Diagram string       `json:"diagram,omitempty"`
}

func (a *app) reportModel(result modelJSON, headline string) error {
	return report(a, result, func() error {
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
	})
}

func (a *app) checkModel(ctx context.Context, path, schemaFile string, diagram bool) error {
	if path == "-" && schemaFile == "-" {
		return usagef("only one of the model and the schema can come from standard input")
	}
	source, name, err := a.readText(ctx, path)
	if err != nil {
		return err
	}
	spec, err := model.Parse(name, source)
	if err != nil {
		return err
	}
	var tables []schema.Table
	if schemaFile != "" {
		tables, err = a.readTables(ctx, schemaFile)
	} else {
		var response *pb.ListTablesResponse
		if response, err = admin(ctx, a, adminClient.ListTables, &pb.ListTablesRequest{Store: spec.Store}); err != nil {
			err = fmt.Errorf("%w\nTo check against a CQL file instead, give --schema FILE", err)
		}
		tables = each(response.GetTables(), codec.DecodeTable)
	}
	if err != nil {
		return err
	}
	m, err := model.Compile(spec, catalog.NewTables(spec.Store, tables), nil)
	if err != nil {
		return err
	}
	result := modelJSON{Store: spec.Store, Helpers: each(m.Helpers, func(h model.Helper) helperJSON { return helperJSON{h.Table.Name, h.Why} })}
	if diagram {
		result.Diagram = m.Diagram()
	}
	return a.reportModel(result, "the model is sound")
}

// readTables returns those of a CQL file, in the order of its statements.
func (a *app) readTables(ctx context.Context, path string) (tables []schema.Table, err error) {
	ddl, name, err := a.readText(ctx, path)
	if err != nil {
		return nil, err
	}
	statements, err := cql.Parse(ddl, cql.Known{})
	if err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	for _, s := range statements {
		if s.Table.Name != "" {
			tables = append(tables, s.Table)
		}
	}
	return tables, nil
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

func (a *app) showModel(ctx context.Context, args []string) error {
	response, err := admin(ctx, a, adminClient.ListModels, &pb.ListModelsRequest{})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(response.GetModels(), func(m *pb.Model) bool { return strings.EqualFold(m.GetStore(), args[0]) })
	if i < 0 {
		return fmt.Errorf("no store named %q has a model: give it one with `lockstep model apply FILE`", args[0])
	}
	m := response.GetModels()[i]
	return report(a, map[string]string{"store": m.GetStore(), "source": m.GetSource()}, func() error {
		return a.say("%s", printable(strings.TrimRight(strings.ReplaceAll(m.GetSource(), "\r\n", "\n"), "\n")))
	})
}

func (a *app) removeModel(ctx context.Context, args []string) error {
	if _, err := admin(ctx, a, adminClient.RemoveModel, &pb.RemoveModelRequest{Store: args[0]}); err != nil {
		return err
	}
	return report(a, map[string]string{"removed": args[0]}, func() error { return a.say("store %s has no model now; its tables are as they were", args[0]) })
}
