#!/bin/bash
# PID 1 of a node: gives it its own view of the machine, then keeps its three services running.
# The paths after CACHE are as the node sees them, with CACHE mounted on /mnt. With no KUBECONFIG, kubeadm sets the node up.
set -euo pipefail
name=$1 addresses=$2 address=${2%,*} cache=$3 dir=$4 programs=$5 kubeconfig=$6 pod_cidr=$7 proxy_mode=$8

mount_files() {
  mount --bind "$cache" /mnt
  mount -t tmpfs -o mode=755 tmpfs /run
  mkdir /run/lab
  # Pods ask for host paths such as /etc/cni and /lib/modules, which must not be created on the machine itself.
  for path in /etc /usr; do
    mkdir -p "$dir"/{upper,work}"$path"
    mount -t overlay -o "lowerdir=$path,upperdir=$dir/upper$path,workdir=$dir/work$path" overlay "$path"
  done
  for path in /etc/cni /opt /var/lib /var/log; do
    mkdir -p "$path"
    mount --bind "$dir/disk$path" "$path"
  done
}

mount_sys() {
  local unified=false controllers target
  [[ -e /sys/fs/cgroup/cgroup.controllers ]] && unified=true
  mount -t sysfs sysfs /sys
  mount -t bpf bpf /sys/fs/bpf
  if $unified; then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    sed -E 's/[^ ]+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
    return
  fi
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    target=/sys/fs/cgroup/${controllers#name=}
    case $controllers in
      '') mkdir "${target}unified" && mount -t cgroup2 cgroup2 "${target}unified" ;;
      name=*) mkdir "$target" && mount -t cgroup -o "none,$controllers" cgroup "$target" ;;
      *) mkdir "$target" && mount -t cgroup -o "$controllers" cgroup "$target" ;;
    esac
  done </proc/self/cgroup
}

# cover KEY SOURCE: puts a plain file in place of a setting that no namespace separates from the machine's.
cover() {
  [[ -e /proc/sys/$1 ]] || return 0
  cat "/proc/sys/$2" >"/run/lab/${1//\//.}"
  mount --bind "/run/lab/${1//\//.}" "/proc/sys/$1"
}

# supervise NAME COMMAND...: restarts it when it exits, as a node's service manager would.
supervise() {
  while true; do
    "${@:2}" >>"$dir/$1.log" 2>&1 &
    echo $! >"/run/lab/$1.pid"
    wait $! || echo "$1 exited with status $?"
    sleep 1
  done
}

echo "$name" >/proc/sys/kernel/hostname
mount_files
mount_sys
for key in kernel/{panic,panic_on_oops,timer_migration,unprivileged_bpf_disabled} kernel/keys/root_max{keys,bytes} \
  vm/{overcommit_memory,panic_on_oom}; do
  cover "$key" "$key" # the kubelet and Cilium write these
done
cover kernel/random/boot_id kernel/random/uuid
mount --make-rshared /
sysctl -qw net.ipv4.ip_forward=1
[[ $addresses != *:* ]] || sysctl -qw net.ipv6.conf.all.forwarding=1

# await FILE: gives up after ten minutes.
await() {
  for _ in {1..6000}; do
    [[ ! -e $1 ]] || return 0
    sleep 0.1
  done
  return 1
}

# shellcheck source=/dev/null # the lab writes what only some nodes do
. "$dir/traits.sh"
supervise containerd containerd --config "$dir/containerd.toml" &
if [[ -n $kubeconfig ]]; then
  # A conntrack limit belongs to the whole machine, and a lower OOM score needs CAP_SYS_RESOURCE.
  supervise kube-proxy "$programs/kube-proxy" --kubeconfig "$kubeconfig" --cluster-cidr "$pod_cidr" \
    --proxy-mode "$proxy_mode" --metrics-bind-address "$address:10249" --conntrack-max-per-core 0 --oom-score-adj 0 &
  await /run/containerd/containerd.sock
  supervise kubelet "$programs/kubelet" --kubeconfig "$kubeconfig" --config "$dir/kubelet.yaml" --node-ip "$addresses" &
else
  await /run/containerd/containerd.sock
  touch "$dir/booted"
  await /var/lib/kubelet/config.yaml
  supervise kubelet "$programs/kubelet" --bootstrap-kubeconfig /etc/kubernetes/bootstrap-kubelet.conf \
    --kubeconfig /etc/kubernetes/kubelet.conf --config /var/lib/kubelet/config.yaml --node-ip "$addresses" &
fi
wait
