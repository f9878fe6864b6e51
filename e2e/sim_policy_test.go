package e2e

import (
	"context"
	"fmt"
	"testing"
)

func globalPolicy(name, rule string) string {
	return "{apiVersion: crd.projectcalico.org/v1, kind: GlobalNetworkPolicy, metadata: {name: " + name + "}, spec: {order: 1, types: [Ingress], ingress: [" + rule + "]}}"
}

// uncarried is a rule that cannot be carried over.
const uncarried = "{action: Deny, protocol: TCP, source: {ports: [20]}}"

func TestSimPoliciesAreFollowed(t *testing.T) {
	t.Parallel()
	s := simulate(t, 2)
	denies := func(port int) string {
		return fmt.Sprintf("{action: Deny, protocol: TCP, destination: {ports: [%d]}}, {action: Allow}", port)
	}
	carried := func(context.Context) (string, error) {
		return s.paste(`kubectl get ciliumclusterwidenetworkpolicies -o 'jsonpath={range .items[*]}{.metadata.name}={.spec.ingressDeny[0].toPorts[0].ports[0].port},{.spec.endpointSelector.matchExpressions[*].operator};{end}'`), nil
	}
	s.apply(globalPolicy("guard", denies(22)))
	initial := s.world()

	reached, release := s.holdAt(nodeEnters("n1", "on-trial"))
	running := s.launch(s.start()...).reaches(reached)
	now, _ := carried(t.Context())
	same(t, "the translation before any pod has Cilium, which spares the probes", "guard=22,Exists NotIn;", now)
	s.apply(globalPolicy("guard", denies(23)) + "\n---\n" + globalPolicy("more", denies(24)))
	becomes(t, "the translation of an edit", "guard=23,Exists NotIn;more=,Exists NotIn;", carried)
	s.paste("kubectl delete globalnetworkpolicy more")
	becomes(t, "the translation of a deletion", "guard=23,Exists NotIn;", carried)

	t.Log("an edit that cannot be carried stops the run, and the last translation stays")
	s.apply(globalPolicy("guard", uncarried))
	running.expect(1, "an edit of the policies was not carried over", "GlobalNetworkPolicy/guard", "source port")
	release()
	s.launch("resume").expect(1, "carry-policies", "policy-refused")
	now, _ = carried(t.Context())
	same(t, "the translation", "guard=23,Exists NotIn;", now)

	s.apply(globalPolicy("guard", denies(25)))
	s.succeeds("resume")
	s.apply(globalPolicy("guard", denies(22)))
	s.launch("resume").expect(0, "nothing to resume")
	now, _ = carried(t.Context())
	same(t, "the translation of an edit made while no command ran", "guard=22,Exists;", now)
	s.succeeds("rollback", "--yes")
	s.becomes("the state before", initial)
}
