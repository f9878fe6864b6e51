package state

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/mark"
)

const (
	packageName  = mark.Name + "-package"
	packageField = "package"
)

var errNoPackage = errors.New("the run's Secret " + kube.System + "/" + packageName + " is gone")

// SavePackage keeps what installs the new plugin, so that any machine can go on with the run. A user's
// values may hold credentials, so it lives in a Secret and never in the record or the file.
func (s *Store) SavePackage(ctx context.Context, record *Record, data []byte) error {
	return s.cluster.Apply(ctx, kube.Secrets, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: kube.System, Name: packageName, Labels: mark.Labels(packageField),
			Annotations: map[string]string{mark.Run: record.Run}},
		Data: map[string][]byte{packageField: data},
	})
}

// Package returns what SavePackage kept for this run.
func (s *Store) Package(ctx context.Context, record *Record) ([]byte, error) {
	secret, err := s.cluster.Typed.CoreV1().Secrets(kube.System).Get(ctx, packageName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && secret.Annotations[mark.Run] != record.Run {
		return nil, errNoPackage
	} else if err != nil {
		return nil, fmt.Errorf("read Secret %s: %w", packageName, err)
	}
	return secret.Data[packageField], nil
}

// RemovePackage deletes the package of whichever run left one.
func (s *Store) RemovePackage(ctx context.Context) error {
	return s.cluster.Remove(ctx, kube.Query{Resource: kube.Secrets, Namespace: kube.System, Name: packageName, Labels: mark.Labels(packageField)})
}
