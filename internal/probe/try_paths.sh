# shellcheck shell=bash
# try_paths SECONDS [FROM KIND TO PORT]...: sends real traffic from the network namespaces of probes on
# this node, and reports "INDEX REASON" for each path that is not as it should be.

# request TO PORT BYTES: the padding makes full-size packets, which a wrong MTU drops.
# printf writes it, since replacing in a string of that length takes bash seconds on a slow node.
request() {
  local status
  exec 3<>"/dev/tcp/$1/$2" || return
  printf 'GET /hello HTTP/1.0\r\nX-Padding: %0*d\r\n\r\n' "$3" 0 >&3
  read -r status <&3 && [[ $status == *' 200 '* ]]
}

inside() { timeout "$2" nsenter --target "$1" --net "${@:3}" >/dev/null 2>&1; }
reaches() { inside "$1" "$2" bash -c "$(declare -f request)"'; request "$@"' request "${@:3}"; }

# A new pod's policy and Service rules take a moment to reach every node, so a path has until the
# deadline to come right. A denial counts only next to a success on the open port, lest a dead
# network pass for a policy.
try() {
  local pid=$1 kind=$2 to=$3 port=$4 reason
  while true; do
    case $kind in
      dns)
        # "hosts" would ask for IPv6 alone first, and follow the search list out to the upstream servers, which may be silent.
        inside "$pid" 3 getent ahosts "$to" && return
        reason='the name does not resolve'
        ;;
      service)
        reaches "$pid" 3 "$to" "$port" 1 && return
        reason='no answer'
        ;;
      pod | open-pod)
        if ! reaches "$pid" 3 "$to" "$port" 1; then
          reason='no answer'
        elif ! reaches "$pid" 3 "$to" "$port" 30000; then
          reason='small packets pass but full-size ones do not'
        elif [[ $kind == pod ]] && reaches "$pid" 1 "$to" $((port + 1)) 1; then
          reason='a connection that policy forbids was let through'
        else
          return 0
        fi
        ;;
    esac
    if ((SECONDS >= deadline)); then
      echo "$reason"
      return
    fi
    sleep 0.2
  done
}

deadline=$((SECONDS + $1))
shift
declare -A sandbox
index=0
results=$(
  while (($#)); do
    [[ -n ${sandbox[$1]:-} ]] || sandbox[$1]=$(sandbox_of "$1" || echo none)
    if [[ ${sandbox[$1]} == none ]]; then
      echo "$index the probe is not running"
    else
      { reason=$(try "${sandbox[$1]}" "$2" "$3" "$4") && [[ -z $reason ]] || echo "$index ${reason:-the test broke down}"; } &
    fi
    index=$((index + 1))
    shift 4
  done
  wait
)
report "$results"
