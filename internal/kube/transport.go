package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

const defaultRetryBudget = 20 * time.Second

type (
	retryBudgetKey struct{}
	unfencedKey    struct{}
)

func withRetryBudget(ctx context.Context, budget time.Duration) context.Context {
	return context.WithValue(ctx, retryBudgetKey{}, budget)
}

// Unfenced exempts requests from the fence. Only the Lease, which the fence rests on, may use it.
func Unfenced(ctx context.Context) context.Context {
	return context.WithValue(ctx, unfencedKey{}, true)
}

// transport repeats requests that met a passing fault. Writes are repeated too, which is safe because
// every write of ours names its object and takes "already done" for success.
type transport struct {
	next    http.RoundTripper
	cluster *Cluster
}

func (c *Cluster) wrapTransport(next http.RoundTripper) http.RoundTripper {
	return transport{next, c}
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	budget, given := ctx.Value(retryBudgetKey{}).(time.Duration)
	if !given {
		budget = defaultRetryBudget
	}
	giveUp := time.Now().Add(budget)
	backoff := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.3, Steps: 8, Cap: 3 * time.Second}
	for {
		if allowed := t.cluster.fence.Load(); allowed != nil && request.Method != http.MethodGet && ctx.Value(unfencedKey{}) == nil {
			if err := (*allowed)(); err != nil {
				return nil, err
			}
		}
		response, err := t.next.RoundTrip(request)
		pause := max(backoff.Step(), retryAfter(response))
		replayable := request.Body == nil || request.GetBody != nil
		if !passing(request, response, err) || !replayable || time.Now().Add(pause).After(giveUp) {
			return response, err
		}
		if response != nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
		if request.Body != nil {
			request = request.Clone(ctx)
			if request.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

func passing(request *http.Request, response *http.Response, err error) bool {
	if err != nil {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		return !untrusted && request.Context().Err() == nil
	}
	// To an eviction, 429 and 500 are verdicts about budgets.
	if strings.HasSuffix(request.URL.Path, "/eviction") {
		return false
	}
	return response.StatusCode == http.StatusTooManyRequests || response.StatusCode >= http.StatusInternalServerError
}

func retryAfter(response *http.Response) time.Duration {
	if response == nil {
		return 0
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return time.Duration(seconds) * time.Second
}

// Transient reports whether doing the same again may well succeed.
func Transient(err error) bool {
	_, network := errors.AsType[*url.Error](err)
	return network || errors.Is(err, io.ErrUnexpectedEOF) || apierrors.IsConflict(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err)
}
