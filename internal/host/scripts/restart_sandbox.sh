# shellcheck shell=bash
# restart_sandbox ADDRESS: ends the sandbox of a static pod. The kubelet then stops the pod's containers
# with their usual grace, and builds a new sandbox with the plugin that the node has now.
if pid=$(sandbox_of "$1"); then kill -TERM "$pid"; fi
