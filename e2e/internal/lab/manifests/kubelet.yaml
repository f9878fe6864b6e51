apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
clusterDNS: [$DNS_ADDRESS]
clusterDomain: cluster.local
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
# Resizing assumes per-pod cgroups, and panics without them.
featureGates: {InPlacePodVerticalScaling: false}
# The disk, the memory and the swap are the machine's, and say nothing about this node.
failSwapOn: false
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
oomScoreAdj: 0
