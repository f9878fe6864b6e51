package migrate

import (
	"context"
	"encoding/json"

	"example.com/cni-migrate/internal/bgp"
	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/policy"
)

// Translation is a cluster's network policy and BGP as the target must have it.
type Translation struct {
	policy.Report
	BGP bgp.Report `json:"bgp,omitzero"`
	// Objects are empty if any rule is refused or invalid: a part of them would open holes.
	Objects []json.RawMessage `json:"objects"`
	// Verdicts are the source's and the target's on the flow that was asked about.
	Verdicts []policy.Judgement `json:"verdicts,omitempty"`
	// Err is why there are no objects, or nil.
	Err error `json:"-"`
}

// Translate carries the policies and the BGP peers over on paper. flow, unless it is empty, is a sender, a receiver and a port to judge.
func (e *Engine) Translate(ctx context.Context, request Request, flow []string) (Translation, error) {
	d, err := e.newDraft(ctx, request)
	if err != nil {
		return Translation{}, err
	}
	if _, err := d.propose(); err != nil {
		return Translation{}, err
	}
	result := Translation{Report: d.policies.Report(), Objects: []json.RawMessage{}, BGP: d.sessions.Reported(d.Plan.To), Err: d.policies.Err()}
	// A flow's verdict does not depend on BGP.
	if result.Err == nil && len(flow) == 0 {
		result.Err = d.sessions.Err()
	}
	if d.inventory.Files != nil {
		result.Skipped = append(result.Skipped, d.inventory.Files.Notes...)
	}
	objects, name := d.target.Policies.Write(d.policies)
	if result.Err == nil {
		result.Objects = append(objects, d.target.BGP.Write(d.sessions)...)
	}
	if len(flow) > 0 {
		parsed, err := d.policies.ParseFlow(flow[0], flow[1], flow[2])
		if err != nil {
			return result, err
		}
		result.Verdicts = []policy.Judgement{d.policies.Before(parsed), d.policies.After(parsed, name)}
		result.Verdicts[0].Plugin, result.Verdicts[1].Plugin = request.From, request.To
	}
	return result, nil
}

func (p path) translate(inv *inventory.Inventory) (policy.Translation, error) {
	dialect, err := p.target.Policies.Dialect()
	if err != nil {
		return policy.Translation{}, err
	}
	return policy.Translate(func() (*policy.Set, error) { return p.source.Policies.Read(inv) }, dialect,
		func(name string) bool { return p.Plan.Waivers.Cover(check.PolicyRefused, name) })
}
