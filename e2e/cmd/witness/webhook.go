//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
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
	listener := http.Server{Addr: fmt.Sprint(":", wire.WebhookPort), ReadHeaderTimeout: time.Minute, Protocols: new(http.Protocols)}
	listener.Protocols.SetHTTP1(true)
	listener.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		var asked review
		if err := json.NewDecoder(r.Body).Decode(&asked); err != nil || asked.Request == nil {
			http.Error(w, "not an AdmissionReview", http.StatusBadRequest)
			return
		}
		asked.Request, asked.Response = nil, &verdict{UID: asked.Request.UID, Allowed: true}
		_ = answerOnce(w, asked) // the API server is the judge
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

// answerOnce ends the connection with the answer, so that each call shows whether the API server can reach the pods now.
// It lets the client close first. If both close at once, a reset can leave the client's conntrack entry established for
// five minutes. A later call from that port then goes to the same pod, even if it is gone, with or without a migration.
func answerOnce(w http.ResponseWriter, answer review) error {
	body, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	if secured, ok := conn.(*tls.Conn); ok {
		// A closing alert would reach a closed socket, and draw a reset too.
		defer release(secured.NetConn())
	}
	_, err = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	if err == nil {
		_, err = io.Copy(io.Discard, conn)
	}
	return err
}
