// Package wire is what the witness program and its reader agree on. It is apart so that the program stays small.
package wire

import "time"

// Port is where every witness server listens.
const Port = 8080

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
)

// Kinds lists them all.
func Kinds() []Kind {
	return []Kind{AllowIngress, AllowEgress, AllowOpen, Stateful, Held, NodePort, Outside, DNS, DenyIngress, DenyEgress}
}

// Forbidden reports whether policy must stop this kind.
func (k Kind) Forbidden() bool { return k == DenyIngress || k == DenyEgress }

// KeepsSource reports whether the server must see the client's own address.
func (k Kind) KeepsSource() bool { return k != NodePort && k != Outside }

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
