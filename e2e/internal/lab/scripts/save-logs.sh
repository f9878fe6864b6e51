#!/bin/bash
# save-logs.sh LAB_DIR DESTINATION
set -euo pipefail
shopt -s nullglob
mkdir -p "$2"
cd "$1"
for log in ./*.log ./*/*.log ./*/disk/var/log/{pods/*/*,calico/cni}/*.log; do
  # A pod's logs go when it does, which may be right now.
  install -D -m 644 "$log" "$2/${log/\/disk\/var\/log/}" || [[ ! -e $log ]]
done
