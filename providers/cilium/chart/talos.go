package chart

import "example.com/cni-migrate/providers/cilium/internal/stored"

// talosSettings are the chart's capabilities without SYS_MODULE, which Talos gives to no pod, and the cgroups that it mounts itself.
func talosSettings(d stored.Details) []setting {
	if !d.Talos {
		return nil
	}
	return []setting{
		{path: "securityContext.capabilities.ciliumAgent", precedence: fallback, value: []string{"CHOWN", "DAC_OVERRIDE", "FOWNER",
			"IPC_LOCK", "KILL", "NET_ADMIN", "NET_RAW", "SETGID", "SETUID", "SYS_ADMIN", "SYS_RESOURCE", "SYSLOG"}},
		{path: "securityContext.capabilities.cleanCiliumState", precedence: fallback, value: []string{"NET_ADMIN", "SYS_ADMIN", "SYS_RESOURCE"}},
		{path: "cgroup.autoMount.enabled", precedence: fallback, value: false},
		{path: "cgroup.hostRoot", precedence: fallback, value: "/sys/fs/cgroup"},
	}
}
