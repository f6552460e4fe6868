package main

import (
	"context"
	"errors"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/lockstep-tx/lockstep/internal/txfile"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

func (a *app) execCommand() *cobra.Command {
	var key string
	command := &cobra.Command{
		Use:   "exec FILE",
		Short: "Commit one transaction from JSON Lines",
		Long: `Commit the operations of a file ("-" is standard input) as one transaction. Later
lines see earlier ones.

  {"op":"put","table":"local.accounts","row":{"id":1,"balance":100}}
  {"op":"insert","table":"local.accounts","row":{"id":2,"balance":0},"ttl":86400}
  {"op":"update","table":"local.accounts","key":{"id":1},"add":{"balance":-10},"expect":{"balance":100}}
  {"op":"delete","table":"local.accounts","key":{"id":2}}

With a model, an operation may name an entity or a relationship instead:

  {"op":"put","entity":"Book","values":{"id":1,"title":"Dune"}}
  {"op":"link","relationship":"Rates","from":{"id":3},"to":{"id":1},"values":{"stars":5}}
  {"op":"unlink","relationship":"Rates","from":{"id":3},"to":{"id":1}}`,
		Example: "  lockstep exec examples/bank/open.jsonl\n  lockstep exec examples/bank/transfer.jsonl --key rent-2026-01",
		Args:    takes("FILE"),
	}
	command.RunE = a.action(func(ctx context.Context, args []string) error {
		if !utf8.ValidString(key) {
			return usagef("--key is not UTF-8")
		}
		return a.exec(ctx, args[0], key)
	})
	command.Flags().StringVar(&key, "key", "", "an idempotency key, under which at most one run commits")
	return command
}

func (a *app) exec(ctx context.Context, path, key string) error {
	client, err := a.cluster()
	if err != nil {
		return err
	}
	file, err := a.readTransaction(ctx, path)
	if err != nil {
		return err
	}
	outcome, err := client.Commit(ctx, &pb.CommitRequest{Writes: file.Operations, Key: key})
	if cause := outcome.GetProblem(); cause != nil {
		cause.Message = file.Place(int(cause.GetOperation())) + cause.GetMessage()
	}
	return a.reportOutcome(outcome, err)
}

func (a *app) readTransaction(ctx context.Context, path string) (txfile.File, error) {
	source, name, err := a.open(ctx, path)
	if err != nil {
		return txfile.File{}, err
	}
	file, err := txfile.Read(name, source)
	return file, errors.Join(err, source.Close())
}
