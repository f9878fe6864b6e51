package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const operator = "operator"

// grant applies a file of docs/rbac, binds it as the docs say, and waits until the API server knows.
func grant(t testing.TB, client kubernetes.Interface, apply func(context.Context, string) error, command string) {
	t.Helper()
	roles, err := os.ReadFile("../docs/rbac/" + command + ".yaml")
	must(t, err)
	binding := func(kind, namespace string) string {
		return fmt.Sprintf("\n---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: %[1]sBinding, metadata: {%[2]s name: migrate-%[3]s}, "+
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[1]s, name: migrate-%[3]s}, subjects: [{kind: User, name: %[4]s}]}", kind, namespace, command, operator)
	}
	manifest, signs := string(roles)+binding("ClusterRole", ""), []authorizationv1.ResourceAttributes{{Verb: "list", Resource: "nodes"}}
	if command == "start" {
		manifest += binding("Role", "namespace: kube-system,")
		signs = []authorizationv1.ResourceAttributes{{Verb: "patch", Resource: "nodes"}, {Verb: "get", Resource: "secrets", Namespace: metav1.NamespaceSystem}}
	}
	must(t, apply(t.Context(), manifest))
	for _, sign := range signs {
		becomes(t, "the operator's rights", true, func(ctx context.Context) (bool, error) {
			review, err := client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{User: operator, ResourceAttributes: &sign}}, metav1.CreateOptions{})
			return review.Status.Allowed, err
		})
	}
}

// asOperator is the product with only the rights that were granted.
func (p product) asOperator(adminKubeconfig string) product {
	config, err := clientcmd.LoadFromFile(adminKubeconfig)
	must(p.t, err)
	for _, user := range config.AuthInfos {
		user.Impersonate = operator
	}
	path := filepath.Join(p.t.TempDir(), "kubeconfig")
	must(p.t, clientcmd.WriteToFile(*config, path))
	p.env = append(slices.Clone(p.env), "KUBECONFIG="+path)
	return p
}
