#!/bin/bash
# power-on.sh CGROUP_LIST COMMAND...: runs the command as PID 1 of new namespaces, which end with this process.
set -euo pipefail
list=$1
shift

# enter SUFFIX: moves this process into that cgroup of each hierarchy.
enter() {
  local group setting
  while read -r group; do
    group+=$1
    mkdir "$group"
    if [[ -e $group/cpuset.effective_cpus ]]; then # v1 starts these empty
      for setting in cpuset.cpus cpuset.mems; do cat "$group/../$setting" >"$group/$setting"; done
    fi
    echo $$ >"$group/cgroup.procs"
  done <"$list"
}

# The node's cgroup becomes the root of its namespace. Its daemons then step down into a child: v2 allows no
# processes beside child groups, and under v1 each of their threads would weigh as much as all the pods together.
enter ''
export -f enter
export list
# shellcheck disable=SC2016 # the inner shell expands it
exec unshare --cgroup bash -ec 'enter /system; unset -f enter; exec "$@"' power-on \
  unshare --mount --uts --ipc --pid --fork --kill-child --mount-proc "$@"
