//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"example.com/cni-migrate/e2e/internal/traffic/wire"
)

// review is the part of an AdmissionReview that the webhook needs. The real type would make the witness ten times as large.
type review struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Request    *verdict `json:"request,omitempty"`
	Response   *verdict `json:"response,omitempty"`
}

type verdict struct {
	UID     string `json:"uid"`
	Allowed bool   `json:"allowed"`
}

// admit serves an admission webhook that allows everything, with the key pair in dir.
func admit(ctx context.Context, dir string) error {
	var s server
	listener := http.Server{Addr: fmt.Sprint(":", wire.WebhookPort), ReadHeaderTimeout: time.Minute}
	listener.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		var asked review
		if err := json.NewDecoder(r.Body).Decode(&asked); err != nil || asked.Request == nil {
			http.Error(w, "not an AdmissionReview", http.StatusBadRequest)
			return
		}
		// Each call is a new connection, so that each shows whether the API server can reach the pods now.
		w.Header().Set("Connection", "close")
		asked.Request, asked.Response = nil, &verdict{UID: asked.Request.UID, Allowed: true}
		_ = json.NewEncoder(w).Encode(asked) // the API server is the judge
	})
	failed := make(chan error, 1)
	go func() {
		failed <- listener.ListenAndServeTLS(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		s.linger()
		return nil
	}
}
