#!/bin/bash
# janitor.sh DIR REMOVE_CGROUPS: waits for the end of its input, then removes the lab in DIR.
# REMOVE_CGROUPS is the text of that script. The lab's processes and namespaces end with their owner.
set -euo pipefail
shopt -s nullglob
trap '' HUP INT TERM PIPE

cat >/dev/null
bash -c "$2" remove-cgroups /dev/null "$1"/*/cgroups
rm -rf --one-file-system "$1"
