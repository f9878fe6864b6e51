package main

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	chartloader "helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	repo "helm.sh/helm/v4/pkg/repo/v1"
)

func TestPlanTakesTheTestedChartFromARepository(t *testing.T) {
	for _, name := range []string{"HELM_CONFIG_HOME", "HELM_CACHE_HOME", "HELM_DATA_HOME"} {
		t.Setenv(name, t.TempDir())
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	directory := t.TempDir()
	chart, err := chartloader.Load(filepath.Join(repository, "e2e/internal/sim/fixtures/chart"))
	must(err)
	tested := chart.Metadata.Version
	for _, version := range []string{tested, "1.99.0", "1.18.0"} {
		chart.Metadata.Version = version
		_, err = chartutil.Save(chart, directory)
		must(err)
	}
	index, err := repo.IndexDirectory(directory, "")
	must(err)
	must(index.WriteFile(filepath.Join(directory, "index.yaml"), 0o600))
	server := httptest.NewServer(http.FileServer(http.Dir(directory)))
	defer server.Close()
	mirror := "--chart-repo " + strings.Replace(server.URL, "//", "//me:s3cret@", 1)
	for line, want := range map[string]string{
		mirror:                             "Cilium " + tested,
		mirror + " --chart-plain-http":     "--chart-plain-http # and your --chart-repo",
		mirror + " --chart-version 1.18.0": "Cilium 1.18.0",
		mirror + " --chart-ca-file absent": "--chart-ca-file: open absent",
		"--chart cilium/cilium":            `"helm repo add cilium https://helm.cilium.io"`,
	} {
		_, out, errs := offline(t, edited(t, "calico", routeCase{}), append([]string{"plan", "-f", "-"}, strings.Fields(line)...)...)
		if text := out + errs; !strings.Contains(text, want) || strings.Contains(text, "s3cret") || strings.Contains(text, "cilium-values") {
			t.Errorf("plan %s lacks %q:\n%s", line, want, text)
		}
	}
}
