package migrate

import (
	"cmp"
	"context"
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/providers"
)

// Request is a migration as the user asked for it.
type Request struct {
	From, To string
	// PodCIDRs is the new range. If empty, a free one is chosen.
	PodCIDRs  []netip.Prefix
	Install   providers.Install
	Switch    plan.Switch
	OnFailure plan.OnFailure
	Pace
}

// Proposal is what a command is about to do.
type Proposal struct {
	// Action says it in a line.
	Action   string          `json:"action"`
	From     string          `json:"from"`
	To       string          `json:"to"`
	OldCIDRs []string        `json:"oldPodCIDRs"`
	PodCIDRs []string        `json:"podCIDRs"`
	Findings []check.Finding `json:"findings"`
	Steps    []manual.Step   `json:"steps"`
	// Nodes are those that will move, in order.
	Nodes []string `json:"nodes,omitempty"`
	// Deletes are the objects that cleanup deletes.
	Deletes []string `json:"deletes,omitempty"`
}

// Refusal returns the error of a proposal that a check blocks, or nil.
func (p Proposal) Refusal() error {
	blocking := check.Blocking(p.Findings)
	if len(blocking) == 0 {
		return nil
	}
	first := blocking[0]
	err := "refused by check " + first.Check + " (" + kube.Some(first.Objects) + "): " + first.Message + "; " + first.Remedy
	if len(blocking) > 1 {
		var others []string
		for _, finding := range blocking[1:] {
			others = append(others, finding.Check)
		}
		err += "; also refused by " + strings.Join(others, ", ") + ", which \"migrate plan\" explains"
	}
	return fault.Refused("%s", err)
}

func (p path) proposal(action string, table []stage) Proposal {
	return Proposal{Action: action, From: p.Plan.From.Description, To: p.Plan.To.Description,
		OldCIDRs: p.Plan.From.Ranges(), PodCIDRs: p.Plan.To.Ranges(), Findings: []check.Finding{}, Steps: lines(table)}
}

// draft is a plan in the making.
type draft struct {
	path
	request   Request
	inventory *inventory.Inventory
	// loaded is the target's package, or nil.
	loaded []byte
}

// Plan says what start would find and do. It makes no write.
func (e *Engine) Plan(ctx context.Context, request Request) (Proposal, error) {
	d, err := e.newDraft(ctx, request)
	if err != nil {
		return Proposal{}, err
	}
	return d.propose()
}

// newDraft fetches the target's package only if the user said something about it, so that a cluster
// can be judged, and refused, from a machine that cannot reach the default one.
func (e *Engine) newDraft(ctx context.Context, request Request) (*draft, error) {
	path, err := newPath(e.Providers, e.Cluster, &plan.Plan{
		From: plan.Network{Plugin: request.From}, To: plan.Network{Plugin: request.To},
		Switch: request.Switch, OnFailure: request.OnFailure, Window: cmp.Or(request.Window, "1"),
		BridgeImage: request.BridgeImage, Waivers: request.Waivers,
	})
	if err != nil {
		return nil, err
	}
	if err := path.validate(request.Waivers); err != nil {
		return nil, err
	}
	d := &draft{path: path, request: request}
	if i := request.Install; i.Chart != "" || i.ChartVersion != "" || len(i.ValuesFiles)+len(i.Set) > 0 {
		if d.loaded, err = d.target.Load(ctx, request.Install); err != nil {
			return nil, err
		}
	}
	d.inventory, err = inventory.Read(ctx, e.Cluster, func(resource schema.GroupResource) bool {
		return d.source.Reads(resource) || d.target.Reads(resource)
	})
	return d, err
}

// propose fills the plan in from all that is known so far, and judges it. It is pure.
func (d *draft) propose() (Proposal, error) {
	in := check.Input{Inventory: d.inventory, Plan: d.Plan, Runner: ownPod(d.inventory.Pods)}
	if err := d.source.Propose(in, nil); err != nil {
		return Proposal{}, err
	}
	if err := d.chooseRange(in); err != nil {
		return Proposal{}, err
	}
	if err := d.target.Propose(in, d.loaded); err != nil {
		return Proposal{}, err
	}
	// What the source must do to make room depends on what moves in.
	if err := d.source.Propose(in, nil); err != nil {
		return Proposal{}, err
	}
	proposal := d.proposal("Move every pod from "+d.request.From+" to "+d.request.To, (&run{path: d.path}).migrateTable())
	proposal.Findings = check.Run(d.checks(), in)
	proposal.Nodes = plannedOrder(d.inventory, d.Plan.From)
	return proposal, nil
}

func (d *draft) chooseRange(in check.Input) error {
	to := &d.Plan.To
	to.NodeBits, to.CIDRs = plan.NodeBits(in.MaxPods()), d.request.PodCIDRs
	if len(to.CIDRs) > 0 {
		return nil
	}
	var taken []netip.Prefix
	for _, claim := range in.Claims() {
		taken = append(taken, claim.Range)
	}
	free, found := plan.FreeRange(taken, len(in.Inventory.Nodes), to.NodeBits)
	if !found {
		return fault.Refused("found no free private range for the new pods; give one with --pod-cidr")
	}
	to.CIDRs = []netip.Prefix{free}
	return nil
}
