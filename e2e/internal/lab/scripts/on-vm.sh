#!/bin/bash
# on-vm.sh ADDRESS COMMAND...: run in the hub, runs a command on a virtual machine. The reply's last line is its exit status.
set -euo pipefail
exec 3<>"/dev/tcp/$1/7071"
# shellcheck disable=SC2016 # the virtual machine's shell expands it
printf '%s </dev/null 2>&1; printf "\\n%%d" $?; exit\n' "$(printf '%q ' "${@:2}")" >&3
reply=$(cat <&3)
status=${reply##*$'\n'}
printf '%s' "${reply%$'\n'*}" >&$((status == 0 ? 1 : 2))
exit "$status"
