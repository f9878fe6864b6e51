package kube

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// parallelism bounds the requests and pods that one fleet-wide step has under way.
const parallelism = 24

// Each calls do for every item, a bounded number at once, and stops at the first error.
func Each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for _, item := range items {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return do(ctx, item)
		})
	}
	return group.Wait()
}
