#!/bin/bash
# PID 1 of a virtual machine, once it has its root: sets the node up, and starts its three services.
# shellcheck disable=SC2154 # the kernel's command line sets the variables
set -euo pipefail
export PATH=/usr/sbin:/usr/bin
mkdir -p /dev/pts /dev/shm /etc/cni/net.d /etc/sysctl.d /var/lib/containerd
for entry in proc:/proc sysfs:/sys cgroup2:/sys/fs/cgroup bpf:/sys/fs/bpf devpts:/dev/pts tmpfs:/dev/shm; do
  mount -t "${entry%:*}" none "${entry#*:}"
done
ln -s /proc/self/fd /dev/fd
mount --make-rshared /
modprobe --all 8021q br_netfilter crc32c_generic dummy ext4 ip_vs ip_vs_rr nf_conntrack overlay virtio_blk virtio_net
mount -t ext4 /dev/vda /var/lib/containerd

hostname "$name"
echo '127.0.0.1 localhost' >/etc/hosts
touch /etc/resolv.conf
sysctl -qw net.ipv4.ip_forward=1
ip -batch - <<END
link set lo up
link set eth0 up
address add $address/24 dev eth0
route add default via $gateway
link add guests up type bridge
link add link eth0 name eth0.$vlan master guests up type vlan id $vlan
address add $vlan_address/24 dev guests
END

mount -t tmpfs tmpfs /mnt/clang
echo "$compiler" >/mnt/clang/remote
cp /usr/lib/cni/loopback /opt/cni/bin/
chown 999 /opt/cni/bin
# on-vm.sh is the client. Only the lab's own namespaces can reach this port.
busybox nc -ll -p 7071 -e bash &

containerd --config /node/containerd.toml >/node/containerd.log 2>&1 &
ctr --connect-timeout 2m --namespace k8s.io images import "$witness"
"$programs/kube-proxy" --kubeconfig "$kubeconfig" --cluster-cidr "$pod_cidr" --proxy-mode ipvs >/node/kube-proxy.log 2>&1 &
"$programs/kubelet" --kubeconfig "$kubeconfig" --config /node/kubelet.yaml --node-ip "$address" \
  --housekeeping-interval 1m >/node/kubelet.log 2>&1 &
wait
