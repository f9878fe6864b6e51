package chart

import (
	"strings"
	"testing"

	"example.com/cni-migrate/providers"
)

func TestVersions(t *testing.T) {
	type verdict struct{ supported, proven, portLabels, serviceAccount bool }
	for version, want := range map[string]verdict{
		"1.9.18":        {},
		"1.17.9":        {},
		"1.18.0":        {supported: true},
		"v1.18.3-cee.1": {supported: true},
		"1.19.2":        {supported: true, serviceAccount: true},
		"v1.20.0-rc.1":  {true, true, true, true},
		ProvenVersion:   {true, true, true, true},
		"1.21.0":        {true, false, true, true},
		"latest":        {false, false, true, true},
		"":              {false, false, true, true},
	} {
		s := IdentitySettings(version, nil)
		if got := (verdict{IsSupported(version), IsProven(version), !s.NoPortLabels, !s.NoServiceAccount}); got != want {
			t.Errorf("%q: got %+v", version, got)
		}
	}
}

func TestPlainHTTPNeedsAChartOfTheUsers(t *testing.T) {
	_, err := Load(t.Context(), providers.Install{ChartPlainHTTP: true, Offline: true})
	if err == nil || !strings.Contains(err.Error(), "--chart oci://REF") {
		t.Errorf("got %v", err)
	}
}
