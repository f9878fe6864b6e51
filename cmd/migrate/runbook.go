package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"example.com/cni-migrate/cmd/migrate/output"
	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/kube/client"
	"example.com/cni-migrate/migrate"
	"example.com/cni-migrate/providers/paths"
	"example.com/cni-migrate/runbooks"
)

func runbookCommand() command {
	return command{
		name:  "runbook",
		usage: "print this cluster's runbook as Markdown",
		flags: slices.Concat([]string{"filename", "installer"}, requestFlags),
		examples: []string{
			"migrate runbook > runbook.md",
			"migrate runbook --installer kops",
		},
		run: runRunbook,
	}
}

// runRunbook prints a general runbook if one is named, or if there is no cluster to look at.
func runRunbook(ctx context.Context, s session) error {
	if s.installer == "k3s" {
		_, err := io.WriteString(s.out, runbooks.K3s)
		return err
	}
	if s.installer == "" {
		err := connected(printClusterRunbook)(ctx, s)
		if !errors.Is(err, client.ErrNoKubeconfig) {
			return err
		}
		zerolog.Ctx(ctx).Warn().Msg("found no kubeconfig, so this is a general runbook; see -f and --installer")
	}
	procedures, err := migrate.Procedures(paths.All(), s.request)
	if err != nil {
		return err
	}
	var names []string
	for _, procedure := range procedures {
		names = append(names, procedure.Name())
		if procedure.Name() == cmp.Or(s.installer, names[0]) {
			return runbooks.Write(s.out, procedure)
		}
	}
	return fault.Usage("--installer cannot be %q; pass one of %s", s.installer, strings.Join(names, ", "))
}

func printClusterRunbook(ctx context.Context, s session, engine *migrate.Engine) error {
	procedure, err := engine.Procedure(ctx, s.request)
	if err != nil {
		return err
	}
	var page strings.Builder
	if err := runbooks.Write(&page, procedure); err != nil {
		return err
	}
	_, err = io.WriteString(output.EscapeBidi(s.out), s.print.AddFlags(page.String()))
	return err
}
