#!/bin/bash
# unpack-images.sh ROOT ARCHIVE...: moves the archives into a containerd root. Runs as PID 1 of its own namespaces.
set -euo pipefail
root=$1
shift

mount -t tmpfs tmpfs /run
cat >/run/containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
END
containerd --config /run/containerd.toml --root "$root" --log-level error &
for _ in {1..300}; do
  [[ -S /run/containerd/containerd.sock ]] || sleep 0.1
done
for archive; do
  ctr --namespace k8s.io images import "$archive"
  rm "$archive"
done
kill $!
wait
