// Package wire is what the witness program and its reader agree on. It is apart so that the program stays small.
package wire

import (
	"slices"
	"strings"
	"time"
)

// Port is where every witness server listens.
const Port = 8080

// WebhookPort is where the admission webhook listens.
const WebhookPort = 8443

// StopFile makes clients finish when it appears beside their records.
const StopFile = "stop"

// A Kind is one sort of flow.
type Kind string

// The kinds of flow.
const (
	AllowIngress Kind = "allow-ingress" // to a server whose policy admits the client
	AllowEgress  Kind = "allow-egress"  // from a client whose policy admits the server
	AllowOpen    Kind = "allow-open"    // between pods that no policy selects
	Stateful     Kind = "stateful"      // to the StatefulSet, whose pods keep their names
	Held         Kind = "held"          // over one long connection
	NodePort     Kind = "nodeport"      // from the outside host
	Outside      Kind = "outside"       // to the outside host
	DNS          Kind = "dns"
	DenyIngress  Kind = "deny-ingress"
	DenyEgress   Kind = "deny-egress"

	LocalBalancer Kind = "local-balancer" // to a LoadBalancer's address, with externalTrafficPolicy Local
	CachedDNS     Kind = "cached-dns"     // to the cache on the client's node, which the client's policy admits by address
	Nearby        Kind = "nearby"         // to a Service with topology hints
	AllowListed   Kind = "allow-listed"   // to an outside host that admits only the nodes, and that the client's policy names
	DenyOutside   Kind = "deny-outside"   // to that host, from a client whose policy denies it
	Download      Kind = "download"       // one long stream from the server
	Webhook       Kind = "webhook"        // from the API server to an admission webhook

	ToPods    Kind = "to-pods"    // from behind the router, to the pods' own addresses
	ToService Kind = "to-service" // from there, to Service addresses that are announced
	ToFar     Kind = "to-far"     // from a pod to there, with no masquerading
)

const ipv6Suffix = "/v6"

// OverIPv6 returns the kind's twin, which is counted apart.
func (k Kind) OverIPv6() Kind { return k + ipv6Suffix }

// Base returns the kind without its family.
func (k Kind) Base() Kind { return Kind(strings.TrimSuffix(string(k), ipv6Suffix)) }

// RoutedKinds lists those that need a router.
func RoutedKinds() []Kind { return []Kind{ToPods, ToService, ToFar} }

// StockKinds lists those of a lab that kubeadm built.
func StockKinds() []Kind {
	return []Kind{LocalBalancer, CachedDNS, Nearby, AllowListed, DenyOutside, Download, Webhook}
}

// Kinds lists those that every lab has.
func Kinds() []Kind {
	return []Kind{AllowIngress, AllowEgress, AllowOpen, Stateful, Held, NodePort, Outside, DNS, DenyIngress, DenyEgress}
}

// Forbidden reports whether policy must stop this kind.
func (k Kind) Forbidden() bool {
	return slices.Contains([]Kind{DenyIngress, DenyEgress, DenyOutside}, k.Base())
}

// KeepsSource reports whether the server must see the client's own address.
func (k Kind) KeepsSource() bool {
	return !slices.Contains([]Kind{NodePort, Outside, ToService, LocalBalancer, AllowListed, Download}, k.Base())
}

// A Verdict is how one attempt ended.
type Verdict string

// The verdicts.
const (
	OK        Verdict = "ok"        // answered if allowed, stopped if forbidden
	Starved   Verdict = "starved"   // answered late, with no sign of a dropped packet
	Lost      Verdict = "lost"      // allowed, but dropped, refused or cut off
	Passed    Verdict = "passed"    // forbidden, but connected
	Rewritten Verdict = "rewritten" // answered, but the server saw another source
	Stalled   Verdict = "stalled"   // no attempt: the client itself was not scheduled for a while
)

// A Record is one line of a client's file, as JSON.
type Record struct {
	Sent    time.Time     `json:"sent"`
	Age     time.Duration `json:"age"` // of the client, when it sent
	Client  string        `json:"client"`
	Kind    Kind          `json:"kind"`
	Verdict Verdict       `json:"verdict"`
	Detail  string        `json:"detail,omitempty"`
}
