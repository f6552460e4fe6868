package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

// statusTimeout outlasts an election, and no more: that there is no leader is an answer too.
const statusTimeout = 2 * time.Second

type statusJSON struct {
	Cluster    string      `json:"cluster"`
	Leader     string      `json:"leader"`
	Epoch      uint64      `json:"epoch"`
	Nodes      []nodeJSON  `json:"nodes"`
	Stores     []storeJSON `json:"stores"`
	Unfinished uint32      `json:"unfinished"`
	Blocked    uint32      `json:"blocked"`
	Locks      uint32      `json:"locks"`
	// After a recovery, InDoubt counts some of the unfinished, and Unsurveyed names the stores that may hold more.
	InDoubt    uint32   `json:"in_doubt,omitempty"`
	Unsurveyed []string `json:"unsurveyed,omitempty"`
	// Backfills holds those that are unfinished.
	Backfills []*backfillJSON `json:"backfills,omitempty"`
}

type nodeJSON struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	Role    string `json:"role"`
	Applied uint64 `json:"applied"`
	Version string `json:"version,omitempty"`
	Note    string `json:"note,omitempty"`
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show the leader, the nodes, the stores and what is unfinished",
		Long:    "Show the leader, the nodes, the stores and what is unfinished. The exit status is 1 if there is no leader.",
		Example: "  lockstep status\n  lockstep status --json",
		Args:    takes(),
		PreRun: func(command *cobra.Command, _ []string) {
			if !command.Flags().Changed("timeout") {
				a.timeout = statusTimeout
			}
		},
		RunE: a.action(a.status),
	}
}

func (a *app) status(ctx context.Context, _ []string) error {
	client, err := a.cluster()
	if err != nil {
		return err
	}
	s, err := client.Status(ctx)
	if s == nil {
		return err
	}
	status := statusJSON{
		Cluster: s.GetCluster(), Leader: s.GetLeader(), Epoch: s.GetEpoch(), Stores: each(s.GetStores(), newStoreJSON),
		Unfinished: s.GetUnfinished(), Blocked: s.GetBlocked(), Locks: s.GetLocks(), InDoubt: s.GetInDoubt(), Unsurveyed: s.GetUnsurveyed(),
		Nodes: each(s.GetNodes(), func(n *pb.Node) nodeJSON {
			return nodeJSON{n.GetId(), n.GetAddress(), n.GetRole(), n.GetApplied(), n.GetVersion(), n.GetNote()}
		}),
	}
	if err == nil {
		status.Backfills, err = a.backfills(ctx)
	}
	return errors.Join(err, report(a, status, func() error { return a.printStatus(status) }))
}

func (a *app) printStatus(s statusJSON) error {
	rows := [][]string{{"NODE", "ROLE", "ADDRESS", "APPLIED"}}
	for _, n := range s.Nodes {
		applied := "-"
		if n.Applied > 0 {
			applied = strconv.FormatUint(n.Applied, 10)
		}
		rows = append(rows, []string{n.ID, n.Role, n.Address, applied})
	}
	summary := fmt.Sprintf("leader: %s\nunfinished: %d\nblocked: %d", s.Leader, s.Unfinished, s.Blocked)
	switch {
	case s.Leader == "":
		summary = "leader: none" // and only a leader knows the rest
	case s.Blocked > 0:
		summary += ": see `lockstep tx list`"
	}
	if s.InDoubt > 0 {
		summary += fmt.Sprintf("\nin doubt: %d: see `lockstep tx settle --all --dry-run`", s.InDoubt)
	}
	for _, store := range s.Unsurveyed {
		summary += "\nnot surveyed: store " + inline(store) + " cannot be used until it has answered what the lost cluster left there"
	}
	for _, b := range s.Backfills {
		summary += "\nbackfill: " + b.String()
	}
	var notes strings.Builder
	for _, n := range s.Nodes {
		if n.Note != "" {
			fmt.Fprintf(&notes, "\n%s\n", inline(n.ID+": "+n.Note))
		}
	}
	return cmp.Or(a.say("%s\n", summary), a.table(rows), a.say("%s", notes.String()), a.printStores(s.Stores))
}
