#!/bin/bash
# kubelet.sh SCRIPT PODS LAYOUT ARGUMENT...: plays a node whose kubelet keeps its pods in the directory PODS, runs the script
# in a container there, and prints its report. It must be the first process of namespaces of its own.
set -euo pipefail
script=$1 pods=$2 layout=$3
shift 3
log=$pods/task/containers/main/0a1b2c3d
case $layout in
  plain) ;;
  # The pods are on a disk of their own.
  disk)
    cp -a "$pods" "$pods.copy"
    mount -t tmpfs disk "$pods"
    cp -a "$pods.copy/." "$pods"
    ;;
  # The node shows only a part of that disk.
  bind)
    mkdir "$pods.disk"
    mount -t tmpfs disk "$pods.disk"
    cp -a "$pods" "$pods.disk/part"
    mount --bind "$pods.disk/part" "$pods"
    umount "$pods.disk"
    ;;
  # The termination log does not tell where the pods are.
  hidden) log=$pods.log ;;
esac
mkdir -p "${log%/*}" "$pods.dev"
touch "$log" "$pods.dev/null" "$pods.dev/termination-log"

container() {
  mount --bind /dev/null "$1/null"
  mount --bind "$2" "$1/termination-log"
  mount --rbind "$1" /dev
  bash -c "$3" read-empty-dirs "${@:4}"
}
export -f container
unshare --mount bash -ec 'container "$@"' container "$pods.dev" "$log" "$script" "$@"
cat "$log"
