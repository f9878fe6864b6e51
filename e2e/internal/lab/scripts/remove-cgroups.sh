#!/bin/bash
# remove-cgroups.sh LIST...: removes the cgroups named in the lists, once the kernel has killed their dying nodes.
set -euo pipefail
cat "$@" | while read -r group; do
  until [[ ! -d $group ]] || find "$group" -depth -type d -delete 2>/dev/null; do
    if ((SECONDS > 60)); then
      echo "$group still holds processes" >&2
      exit 1
    fi
    sleep 0.1
  done
done
