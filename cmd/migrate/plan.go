package main

import (
	"context"
	"slices"

	"example.com/cni-migrate/migrate"
)

func planCommand() command {
	return command{
		name:  "plan",
		usage: "check whether the cluster can be migrated, and show what start would do",
		description: "Changes nothing, apart from the short-lived pods of --inspect-nodes. " +
			"With -f it needs no cluster. Exits with 3 if anything blocks.",
		flags: slices.Concat([]string{"filename", "inspect-nodes"}, requestFlags),
		examples: []string{
			"migrate plan --inspect-nodes",
			"migrate plan --max-unavailable 10%",
			"migrate plan -f saved-cluster/",
		},
		run: connected(runPlan),
	}
}

func runPlan(ctx context.Context, s session, engine *migrate.Engine) error {
	proposal, err := engine.Plan(ctx, s.request)
	if err != nil {
		return err
	}
	s.request.From = proposal.Source
	refusal := proposal.Refusal()
	if refusal == nil {
		proposal.Next = s.repeat("start", proposal.PodCIDRs)
	} else {
		proposal.Next = s.repeat("plan", nil)
	}
	if files := s.request.Files; files != nil {
		s.print.Plan(proposal, "saved in "+files.String(), true)
	} else {
		s.print.Plan(proposal, engine.Cluster.Server(), false)
	}
	return refusal
}
