package source

import (
	"slices"

	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/providers/calico/installer"
	"example.com/cni-migrate/providers/calico/internal/nodeip"
)

// Advice returns what the user must do themselves on account of Calico and its installer.
func (c Calico) Advice() manual.Advice {
	p := c.side.Plan
	installedBy := installer.Of(p)
	pin := installedBy.PinByHand(p, nodeip.ByInternalIP)
	var advice manual.Advice
	advice.Before = append(advice.Before, manual.Note{
		Text: "Until cleanup, avoid " + installer.ReappliedBy(p) + ": it may undo the address pin, which stops the run. " +
			"Or first make the pin last, " + pin.Text + ":",
		Code: pin.Code,
	})
	if p.To.Has(plan.IPv6) {
		advice.Before = append(advice.Before, manual.Note{
			Text: "The same goes for that setting's IPv6 equivalent, which is " + nodeip.IPv6.Variable() + " in calico-node.",
		})
	}
	if p.BGP {
		advice.Before = append(advice.Before, manual.Note{
			Text: "Keep whatever applies the BGPPeers from doing so until cleanup: the run narrows their nodeSelectors, " +
				"and a peer that is put back has Calico and the new plugin take a node's session from each other.",
		})
	}
	return advice.With(c.cleanupAdvice()).With(installedBy.Advice())
}

// cleanupAdvice returns what cleanup will stop and ask for.
func (c Calico) cleanupAdvice() (advice manual.Advice) {
	share := installer.Of(c.side.Plan).Cleanup(c.side.Hosts)
	for _, request := range slices.Concat(share.Before, share.After) {
		advice.During = append(advice.During, request.Note)
	}
	return advice
}
