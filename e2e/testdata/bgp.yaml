# Peers that between them use all that a translation can write.
apiVersion: projectcalico.org/v3
kind: IPPool
metadata: {name: four}
spec: {cidr: 10.244.0.0/16}
---
{apiVersion: projectcalico.org/v3, kind: IPPool, metadata: {name: six}, spec: {cidr: "fd00:244::/56"}}
---
apiVersion: projectcalico.org/v3
kind: BGPConfiguration
metadata: {name: default}
spec:
  asNumber: 4200000001
  serviceClusterIPs: [{cidr: 10.96.0.0/16}, {cidr: "fd00:96::/112"}]
  serviceExternalIPs: [{cidr: 203.0.113.0/28}, {cidr: 203.0.113.99/32}]
  serviceLoadBalancerIPs: [{cidr: 198.51.100.128/25}]
  communities: [{name: wide, value: "4200000001:1:2"}]
  prefixAdvertisements: [{cidr: 10.0.0.0/8, communities: [wide, "65000:007"]}]
---
{apiVersion: v1, kind: Service, metadata: {name: door, namespace: shop}, spec: {clusterIP: 10.96.0.9, externalIPs: [203.0.113.99]}}
---
apiVersion: v1
kind: Node
metadata:
  name: a.example
  labels: {kubernetes.io/hostname: a, rack: one}
  annotations: {projectcalico.org/ASNumber: "65001", projectcalico.org/IPv4Address: 192.0.2.1/24, projectcalico.org/IPv6Address: "2001:db8::1/64"}
---
apiVersion: projectcalico.org/v3
kind: BGPPeer
metadata: {name: a-name-that-is-far-too-long-to-be-the-value-of-a-label.rack-one.example}
spec: {nodeSelector: "rack == 'one' || !has(rack)", peerIP: "192.0.2.254:1179", asNumber: 65100, maxRestartTime: 5m, keepaliveTime: 3s}
---
apiVersion: projectcalico.org/v3
kind: BGPPeer
metadata: {name: six}
spec: {node: a.example, peerIP: "2001:db8::fe", asNumber: 65100, localASNumber: 65002, password: {secretKeyRef: {name: words, key: Rack_One}}}
