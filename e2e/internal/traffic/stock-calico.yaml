# These go through calicoctl, which stores them in its own way. A set's labels, for one, end up in an annotation.
apiVersion: projectcalico.org/v3
kind: GlobalNetworkSet
metadata: {name: partner, labels: {role: partner}}
spec: {nets: [$OUTSIDE_ADDRESS/32]}
---
apiVersion: projectcalico.org/v3
kind: NetworkPolicy
metadata: {name: kiosk-outside, namespace: $NAMESPACE}
spec:
  order: 10
  selector: app == 'kiosk'
  types: [Egress]
  egress:
    - {action: Allow, protocol: TCP, destination: {selector: role == 'partner', namespaceSelector: global(), ports: [8080]}}
    - {action: Allow, protocol: UDP, destination: {nets: [$CACHE_ADDRESS/32], ports: [53]}}
---
apiVersion: projectcalico.org/v3
kind: GlobalNetworkPolicy
metadata: {name: no-strangers-outside}
spec:
  order: 20
  selector: app == 'stranger'
  types: [Egress]
  egress:
    - {action: Deny, destination: {selector: role == 'partner'}}
    - {action: Allow}
