package kubeproxy

import (
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/inventory"
)

// flag is where a pod's spec holds --cluster-cidr.
type flag struct {
	// path is the JSON pointer to the word, from the spec.
	path, word, value string
}

func flagOf(spec *corev1.PodSpec) flag {
	for c, container := range spec.Containers {
		for field, words := range map[string][]string{"command": container.Command, "args": container.Args} {
			for w, word := range words {
				if value := valueIn(inFlag, word); value != "" && container.Name == inventory.KubeProxyName {
					return flag{fmt.Sprintf("/containers/%d/%s/%d", c, field, w), word, value}
				}
			}
		}
	}
	return flag{}
}

// These match the setting in YAML or JSON, and in a command line. The value is the first group.
var (
	inFile = regexp.MustCompile(`(?m)^[^#\n]*\bclusterCIDR"?: *["']?([[:xdigit:].:/,]+)`)
	inFlag = regexp.MustCompile(`--cluster-cidr[= ]["']?([[:xdigit:].:/,]+)`)
)

func valueIn(setting *regexp.Regexp, text string) string {
	if match := setting.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// withValue changes nothing of the text but the value, so that comments and the order of keys survive.
func withValue(setting *regexp.Regexp, text, value string) string {
	at := setting.FindStringSubmatchIndex(text)
	return text[:at[2]] + value + text[at[3]:]
}
