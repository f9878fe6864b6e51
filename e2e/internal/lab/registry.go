package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// RegistryAddress is where StartRegistry listens, in the hub.
const RegistryAddress = HubAddress + ":5000"

const registryConfig = `version: 0.1
log: {level: warn}
storage: {filesystem: {rootdirectory: %q}}
http: {addr: %q, tls: {certificate: %q, key: %q}}
`

// StartRegistry runs the distribution's OCI registry over TLS, and returns the file of its private CA.
func (l *Lab) StartRegistry(ctx context.Context) (caFile string, err error) {
	if err := installFor(ctx, l.options.Progress, map[string]string{"docker-registry": "docker-registry"}); err != nil {
		return "", err
	}
	key, certificate, err := NewKeyPair()
	if err != nil {
		return "", err
	}
	stem := filepath.Join(l.Dir, "registry")
	if err := errors.Join(
		os.WriteFile(stem+".key", key, 0o600),
		os.WriteFile(stem+".crt", certificate, 0o644),
		os.WriteFile(stem+".yaml", fmt.Appendf(nil, registryConfig, stem, RegistryAddress, stem+".crt", stem+".key"), 0o644),
	); err != nil {
		return "", err
	}
	registry, err := l.spawn(stem+".log", l.hub.wrap(findProgram("docker-registry"), "serve", stem+".yaml"))
	if err != nil {
		return "", err
	}
	return stem + ".crt", registry.await(ctx, "the registry", func(ctx context.Context) error {
		conn, err := l.hub.dial(ctx, "tcp", RegistryAddress)
		if err == nil {
			release(conn)
		}
		return err
	})
}
