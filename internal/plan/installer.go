package plan

import "slices"

// Installer is what put the old plugin in the cluster.
type Installer string

// The installers that are recognised.
const (
	Manifests Installer = "manifests"
	Operator  Installer = "tigera-operator"
	KOps      Installer = "kops"
	Kubespray Installer = "kubespray"
	K0s       Installer = "k0s"
	RKE2      Installer = "rke2"
	MicroK8s  Installer = "microk8s"
	Talos     Installer = "talos"
	Chart     Installer = "helm"
)

// Title returns the installer's name as it stands in a sentence.
func (i Installer) Title() string {
	return map[Installer]string{Manifests: "plain manifests", Operator: "the Tigera operator", KOps: "kOps",
		Kubespray: "Kubespray", K0s: "k0s", RKE2: "RKE2", MicroK8s: "MicroK8s", Talos: "Talos", Chart: "its Helm chart"}[i]
}

// Tool is a program that applies an installer's objects.
type Tool string

// The tools that are recognised.
const (
	Helm              Tool = "Helm release"
	ArgoCD            Tool = "Argo CD Application"
	FluxKustomization Tool = "Flux Kustomization"
	FluxHelmRelease   Tool = "Flux HelmRelease"
)

// Owner is the object by which a tool manages the old plugin.
type Owner struct {
	Tool      Tool   `json:"tool"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (o Owner) String() string {
	if o.Namespace == "" {
		return string(o.Tool) + " " + o.Name
	}
	return string(o.Tool) + " " + o.Namespace + "/" + o.Name
}

// GitOps returns the owners that apply from Git, unasked.
func (p *Plan) GitOps() []Owner {
	return slices.DeleteFunc(slices.Clone(p.Owners), func(o Owner) bool { return o.Tool == Helm })
}
