// Package proxy stands on loopback between the product and an API server, to watch and disturb its requests.
package proxy

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// Request is one call to the API server.
type Request struct {
	Method string
	// Resource is such as "pods" or "pods/eviction".
	Resource, Namespace, Name string
	Watch                     bool
	Body                      []byte
}

// Mutates reports whether the request is a write.
func (r Request) Mutates() bool { return r.Method != http.MethodGet }

// Verdict is what becomes of a request. The zero value passes it on.
type Verdict struct {
	// Refuse, if not 0, is the status to answer with, unasked.
	Refuse int
	// Drop cuts the connection with nothing passed on.
	Drop bool
	// LoseReply, if set, is called once the server has answered, and the connection is then cut.
	LoseReply func()
	// CutAfter, if not 0, ends a watch after that long.
	CutAfter time.Duration
}

// Proxy serves plain HTTP, and adds the credentials itself.
type Proxy struct {
	*httptest.Server
	upstream *httputil.ReverseProxy
	observe  func(Request)
	judge    atomic.Pointer[func(Request) Verdict]
}

// Start returns a proxy that shows every request to observe.
func Start(config *rest.Config, observe func(Request)) (*Proxy, error) {
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	p := &Proxy{observe: observe, upstream: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, FlushInterval: -1,
		ErrorLog: log.New(io.Discard, "", 0),
	}}
	p.Server = httptest.NewServer(http.HandlerFunc(p.serve))
	return p, nil
}

// Judge has the function rule on every later request. Nil passes all.
func (p *Proxy) Judge(judge func(Request) Verdict) { p.judge.Store(&judge) }

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	request := parse(r, body)
	p.observe(request)
	var verdict Verdict
	if judge := p.judge.Load(); judge != nil && *judge != nil {
		verdict = (*judge)(request)
	}
	switch {
	case verdict.Drop:
		panic(http.ErrAbortHandler)
	case verdict.Refuse != 0:
		status := apierrors.NewGenericServerResponse(verdict.Refuse, "", schema.GroupResource{Resource: request.Resource}, request.Name, "injected", 0, false).ErrStatus
		status.Kind, status.APIVersion = "Status", "v1"
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(verdict.Refuse)
		_ = json.NewEncoder(w).Encode(status)
	case verdict.LoseReply != nil:
		p.upstream.ServeHTTP(httptest.NewRecorder(), r)
		verdict.LoseReply()
		panic(http.ErrAbortHandler)
	case verdict.CutAfter != 0:
		ctx, cancel := context.WithTimeout(r.Context(), verdict.CutAfter)
		defer cancel()
		p.upstream.ServeHTTP(w, r.WithContext(ctx))
	default:
		p.upstream.ServeHTTP(w, r)
	}
}

func parse(r *http.Request, body []byte) Request {
	request := Request{Method: r.Method, Watch: r.URL.Query().Get("watch") == "true", Body: body}
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	version := 2 // api/v1
	if parts[0] == "apis" {
		version = 3
	}
	parts = parts[min(version, len(parts)):]
	if len(parts) > 2 && parts[0] == "namespaces" {
		request.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "", "")
	request.Resource, request.Name = strings.TrimSuffix(parts[0]+"/"+parts[2], "/"), parts[1]
	return request
}
