package nodeagent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/cilium/cilium/api/v1/models"
	"k8s.io/apimachinery/pkg/util/wait"

	"example.com/cni-migrate/internal/kube"
)

// api is the socket of Cilium's agent on this node.
type api struct{ client *http.Client }

var errNotFound = errors.New("there is no such object in Cilium's agent")

func newAPI(runPath string) api {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", filepath.Join(runPath, "cilium.sock"))
	}
	return api{&http.Client{Transport: &http.Transport{DialContext: dial}}}
}

// call sends a body, or none if that is nil, and returns the answer's.
func (a api) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://cilium/v1"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := a.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("ask Cilium's agent: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode == http.StatusNotFound:
		return nil, errNotFound
	case response.StatusCode/100 != 2:
		return nil, fmt.Errorf("the answer of Cilium's agent to %s %s is %s: %s", method, path, response.Status, strings.TrimSpace(string(answer)))
	}
	return answer, err
}

func get[T any](ctx context.Context, a api, path string) (result T, err error) {
	answer, err := a.call(ctx, http.MethodGet, path, nil)
	if err != nil {
		return result, err
	}
	err = json.Unmarshal(answer, &result)
	return result, err
}

// settings returns the agent's, or refuses those that a handover cannot serve.
func (a api) settings(ctx context.Context) (*models.DaemonConfigurationStatus, error) {
	config, err := get[models.DaemonConfiguration](ctx, a, "/config")
	if err != nil {
		return nil, err
	}
	status := config.Status
	if status == nil || status.DatapathMode != models.DatapathModeVeth {
		return nil, fmt.Errorf("%w: its pods do not have veth links", errLayout)
	}
	for _, option := range []string{"EnableEndpointRoutes", "EnableBPFMasquerade", "EnableBPFClockProbe"} {
		if status.DaemonConfigurationMap[option] == true {
			return nil, fmt.Errorf("%w: its agent has %s", errLayout, option)
		}
	}
	return status, nil
}

// awaitNodesOf waits until the agent's programs know which node has each address. The agent offers no watch of that.
func (a api) awaitNodesOf(ctx context.Context, addresses []netip.Addr) error {
	const askEvery = 50 * time.Millisecond
	for _, address := range addresses {
		if err := wait.PollUntilContextTimeout(ctx, askEvery, routeTime, true, func(ctx context.Context) (bool, error) {
			entries, err := get[[]models.IPListEntry](ctx, a, "/ip?cidr="+url.QueryEscape(single(address).String()))
			return len(entries) > 0 && entries[0].HostIP != "", ignore(err, errNotFound)
		}); err != nil {
			return fmt.Errorf("wait until Cilium's agent knows the node of %s: %w", address, err)
		}
	}
	return nil
}

// podsIn returns the addresses within the CIDRs that pods of any node have.
func (a api) podsIn(ctx context.Context, cidrs []netip.Prefix) (addresses []netip.Addr, err error) {
	for _, cidr := range cidrs {
		entries, err := get[[]models.IPListEntry](ctx, a, "/ip?cidr="+url.QueryEscape(cidr.String()))
		if err := ignore(err, errNotFound); err != nil {
			return nil, fmt.Errorf("ask Cilium's agent for the pods in %s: %w", cidr, err)
		}
		for _, entry := range entries {
			if entry.Cidr == nil || entry.Metadata == nil || entry.Metadata.Name == "" {
				continue
			}
			found, err := netip.ParsePrefix(*entry.Cidr)
			if err != nil {
				return nil, err
			}
			addresses = append(addresses, found.Addr())
		}
	}
	return addresses, nil
}

func endpointPath(sandbox string) string {
	return "/endpoint/cni-attachment-id:" + sandbox + ":" + podLink
}

// create returns once the endpoint's programs and policy are in force.
func (a api) create(ctx context.Context, s *sandbox) error {
	request := models.EndpointChangeRequest{
		ContainerID: s.Sandbox, ContainerInterfaceName: podLink, K8sNamespace: s.Namespace, K8sPodName: s.Name, K8sUID: string(s.UID),
		InterfaceIndex: int64(s.Index), InterfaceName: s.newName(), HostMac: s.outer.Attrs().HardwareAddr.String(), Mac: s.inner.Attrs().HardwareAddr.String(),
		Addressing: &models.AddressPair{}, State: models.EndpointStateWaitingDashForDashIdentity.Pointer(), SyncBuildEndpoint: true,
		// The addresses stay the old plugin's, so Cilium must neither allocate nor release them.
		DatapathConfiguration: &models.EndpointDatapathConfiguration{ExternalIpam: true},
	}
	for _, address := range s.Addresses {
		if address.Is4() {
			request.Addressing.IPv4 = address.String()
		} else {
			request.Addressing.IPv6 = address.String()
		}
	}
	answer, err := a.call(ctx, http.MethodPut, "/endpoint/cilium-local:0", kube.MustJSON(request))
	if err != nil {
		return err
	}
	var created models.Endpoint
	if err := json.Unmarshal(answer, &created); err != nil {
		return err
	}
	if !identified(created) {
		return errors.New("the pod's labels are not known to Cilium's agent, so no policy would apply to it")
	}
	return nil
}

// identified is false of an endpoint that has one of the reserved identities, such as init.
func identified(endpoint models.Endpoint) bool {
	const firstOfPods = 256
	return endpoint.Status != nil && endpoint.Status.Identity != nil && endpoint.Status.Identity.ID >= firstOfPods
}

// serves reports whether the pod has an endpoint whose policy has come into force.
func (a api) serves(ctx context.Context, sandbox string) (bool, error) {
	endpoint, err := get[models.Endpoint](ctx, a, endpointPath(sandbox))
	if errors.Is(err, errNotFound) {
		return false, nil
	}
	if err != nil || !identified(endpoint) || endpoint.Status.Policy == nil || endpoint.Status.Policy.Realized == nil {
		return false, err
	}
	return endpoint.Status.Policy.Realized.PolicyRevision > 0 && *endpoint.Status.State != models.EndpointStateDisconnecting, nil
}

func (a api) delete(ctx context.Context, sandbox string) error {
	if _, err := a.call(ctx, http.MethodDelete, endpointPath(sandbox), nil); !errors.Is(err, errNotFound) {
		return err
	}
	return nil
}
