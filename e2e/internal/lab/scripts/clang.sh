#!/bin/bash
# Stands in front of clang in Cilium's image. The agents of a lab share the machine's cores, and would otherwise spend
# minutes compiling the same programs side by side. The key is the compiler, its options, and the preprocessed source.
set -euo pipefail
compiler=/usr/bin/clang-real cache=/var/cache/clang
[[ -d $cache && " $* " == *' -c '*' -o - ' && " $* " != *' -E '* ]] || exec "$compiler" "$@"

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
