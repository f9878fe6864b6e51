//go:build lab

package e2e

import (
	"fmt"
	"strings"

	"example.com/cni-migrate/e2e/internal/lab"
)

// withEmptyDir is the manifest of a Deployment whose pod has run the script on its emptyDir, at /work, before it is Ready.
func withEmptyDir(name, script string) string {
	return fmt.Sprintf(`
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: default}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      terminationGracePeriodSeconds: 1
      volumes: [{name: work, emptyDir: {}}]
      initContainers: [{name: write, image: %[2]q, command: [sh, -ec, %[3]q], volumeMounts: [{name: work, mountPath: /work}]}]
      containers: [{name: main, image: %[2]q, command: [sleep, "86400"], volumeMounts: [{name: work, mountPath: /work}]}]
`, name, lab.WitnessImage, script)
}

// expectScratchToldFromData has start refuse a volume with data, and only that one. Call it before the migration.
// It leaves the Deployment default/scratch-empty, which a later start must move with no waiver.
func expectScratchToldFromData(r realLab) {
	r.t.Helper()
	must(r.t, r.Apply(r.t.Context(), withEmptyDir("scratch-empty", "mkdir /work/run; touch /work/run/lock")+
		withEmptyDir("scratch-full", "echo precious >/work/file")))
	for _, name := range []string{"scratch-empty", "scratch-full"} {
		r.kubectl("rollout", "status", "--namespace=default", "--timeout=5m", "deployment/"+name)
	}
	refused := r.launch(r.start()...).expect(3, "refused by check emptydir-data (default/scratch-full)", `volume "work" holds 9 B`)
	if strings.Contains(refused.stderr.String(), "also refused") {
		r.t.Fatal("start refused more than the volume with data")
	}
	r.kubectl("delete", "--namespace=default", "--cascade=foreground", "deployment/scratch-full")
}
