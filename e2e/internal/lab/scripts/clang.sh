#!/bin/bash
# Stands in front of clang in Cilium's image. The agents of a lab share the machine's cores, and would otherwise spend
# minutes compiling the same programs side by side. The key is the compiler, its options, and the preprocessed source.
set -euo pipefail
compiler=/usr/bin/clang-real cache=/var/cache/clang
[[ -d $cache && " $* " == *' -c '*' -o - ' && " $* " != *' -E '* ]] || exec "$compiler" "$@"

# An emulated node would take a quarter of an hour, so it sends its options and its generated headers to the machine.
if [[ -e $cache/remote ]]; then
  exec 3<>"/dev/tcp/$(<"$cache/remote")"
  {
    printf '%s\0' "$@" ''
    find /var/run/cilium/state/ -name '*.h' -printf '%p\0' -exec cat {} \; -printf '\0' 2>/dev/null || true
    printf '\0'
  } >&3
  read -r status <&3
  [[ $status == ok ]] && exec cat <&3
  cat <&3 >&2
  exit 1
fi

key=$({
  "$compiler" --version
  printf '%s\n' "$@" | grep -v '^-I'
  "$compiler" -E -P -Wno-unused-command-line-argument "$@"
} | sha256sum)
object=$cache/${key%% *}
exec 9>"$object.lock"
flock 9
if [[ ! -s $object ]]; then
  "$compiler" "$@" >"$object.new"
  sync "$object.new"
  mv "$object.new" "$object"
fi
cat "$object"
