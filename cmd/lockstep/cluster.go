package main

import "github.com/spf13/cobra"

func (a *app) clusterCommand() *cobra.Command {
	return parent("cluster", "Change the members of the cluster",
		&cobra.Command{
			Use:     "members",
			Short:   "Show the members",
			Example: "  lockstep cluster members",
			Args:    takes(),
			RunE:    a.action(a.status),
		},
	)
}
