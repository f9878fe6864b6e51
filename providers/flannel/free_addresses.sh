# shellcheck shell=bash
# free_addresses LIST_NAME: releases each address in host-local's store whose sandbox the runtime has torn down.
state=$(on_host /var/lib/cni)
store=$state/networks/$1
[[ -d $store ]] || exit 0
# A sandbox that is being set up has neither a result nor a process yet, so only what is some seconds old counts.
recent=$(($(date +%s) - 10))
exec 9>>"$store/lock"
for file in "$store"/*.*.*.*; do
  flock 9
  if [[ -e $file ]] && (($(stat -c %Y "$file") < recent)); then
    sandbox=$(head -n 1 "$file" | tr -cd '[:alnum:]')
    if [[ -n $sandbox && ! -e $state/results/$1-$sandbox-eth0 ]] && ! sandbox_of "${file##*/}" >/dev/null; then
      rm -f "$file" "$state/flannel/$sandbox"
    fi
  fi
  flock --unlock 9
done
