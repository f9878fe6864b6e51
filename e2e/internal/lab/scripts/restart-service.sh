#!/bin/bash
# restart-service.sh NAME: run on a node, kills one of its services and waits for the successor.
set -euo pipefail
old=$(<"/run/lab/$1.pid")
kill -KILL "$old"
for _ in {1..300}; do
  [[ $(<"/run/lab/$1.pid") == "$old" ]] || exit 0
  sleep 0.1
done
echo "$1 was not started again" >&2
exit 1
