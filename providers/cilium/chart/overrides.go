package chart

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/providers/cilium/internal/agents"
)

// Overrides returns the settings that extraArgs and extraEnv give the agents and the operator. It needs no chart.
func Overrides(values helm.Values) (agents.Settings, error) {
	agent, err := overridesAt(values, "agent", "")
	if err != nil {
		return agents.Settings{}, err
	}
	operator, err := overridesAt(values, "operator", "operator.")
	return agents.Settings{Agent: agent, Operator: operator}, err
}

func overridesAt(values helm.Values, owner, prefix string) (agents.Overrides, error) {
	var container corev1.Container
	// The decoder's errors are left out, because they can quote a value.
	if args, _ := values.Get(prefix + "extraArgs"); json.Unmarshal(kube.MustJSON(args), &container.Args) != nil {
		return nil, fmt.Errorf("%sextraArgs is not a list of strings, such as {--debug=true}", prefix)
	}
	if env, _ := values.Get(prefix + "extraEnv"); json.Unmarshal(kube.MustJSON(env), &container.Env) != nil {
		return nil, fmt.Errorf("%sextraEnv is not a list of variables, each with a string as its value", prefix)
	}
	return agents.OverridesOf(owner, container), nil
}
