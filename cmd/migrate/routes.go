package main

import (
	"slices"

	"example.com/cni-migrate/migrate"
	"example.com/cni-migrate/migrate/planner"
	"example.com/cni-migrate/providers/paths"
)

// validateRoute checks --from, --to and the waivers. A command may have the waivers of any path that it could mean:
// the engine checks them again once it has read the cluster or the migration's record.
func validateRoute(request planner.Request, named bool) error {
	fits := func(path paths.Path) bool {
		return migrate.Validate(paths.All(), planner.Request{From: path.From, To: path.To, Pace: request.Pace}) == nil
	}
	candidates := paths.All()
	if named {
		candidates = paths.Toward(candidates, request.From, request.To)
	}
	if slices.ContainsFunc(candidates, fits) {
		return nil
	}
	return migrate.Validate(paths.All(), request)
}
