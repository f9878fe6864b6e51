# The chart's defaults, less only what the lab cannot provide. cilium-values.yaml gives the reasons.
image: {useDigest: false}
operator: {image: {useDigest: false}}
envoy: {enabled: false}
l7Proxy: false
extraHostPathMounts: [{name: clang, hostPath: /mnt/clang, hostPathType: DirectoryOrCreate, mountPath: /var/cache/clang}]
securityContext:
  capabilities:
    ciliumAgent: [CHOWN, DAC_OVERRIDE, FOWNER, IPC_LOCK, KILL, NET_ADMIN, NET_RAW, SETGID, SETUID, SYS_ADMIN, SYSLOG]
    cleanCiliumState: [NET_ADMIN, SYS_ADMIN]
