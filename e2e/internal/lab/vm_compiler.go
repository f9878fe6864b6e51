package lab

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
)

const compilerPort = 7070

// serveCompiler compiles Cilium's programs for a virtual machine, until the lab closes. scripts/clang.sh is the client.
func (l *Lab) serveCompiler() error {
	var listener net.Listener
	if err := l.hub.do(func() (err error) {
		listener, err = net.Listen("tcp", fmt.Sprint(HubAddress, ":", compilerPort))
		return err
	}); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listeners = append(l.listeners, listener)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer release(conn)
				// A reply that cannot be sent fails in the agent's own log.
				if object, err := l.compile(bufio.NewReader(conn)); err != nil {
					_, _ = fmt.Fprint(conn, "failed\n", err)
				} else {
					_, _ = io.WriteString(conn, "ok\n"+object)
				}
			}()
		}
	}()
	return nil
}

// compile reads the options, an empty field, each header's path and content, and an empty field. Every field ends in a NUL.
func (l *Lab) compile(request *bufio.Reader) (string, error) {
	state, err := os.MkdirTemp(l.Dir, "compile-")
	if err != nil {
		return "", err
	}
	next := func() string {
		field, readErr := request.ReadString(0)
		err = errors.Join(err, readErr)
		return strings.TrimSuffix(field, "\x00")
	}
	const stateDir = "/var/run/cilium/state"
	here := strings.NewReplacer(stateDir, state, "/var/lib/cilium/bpf", filepath.Join(l.Kit.ciliumSource, "bpf"))
	argv := []string{findProgram(installedClang())}
	for option := next(); option != ""; option = next() {
		argv = append(argv, here.Replace(option))
	}
	for name := next(); name != ""; name = next() {
		path, content := filepath.Join(state, filepath.Clean("/"+strings.TrimPrefix(name, stateDir))), next()
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
	}
	if err != nil {
		return "", err
	}
	return output(command(context.Background(), argv...))
}
