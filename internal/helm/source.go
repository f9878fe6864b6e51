package helm

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/registry"
	repo "helm.sh/helm/v4/pkg/repo/v1"
	"k8s.io/client-go/util/cert"

	"example.com/cni-migrate/internal/fault"
)

// Source says where a chart is, as the argument and the flags of "helm install" do.
type Source struct {
	// Reference is a path, REPO/NAME, a URL or oci://REF. With Repository, it is the chart's name.
	Reference string
	// Repository, Version, CAFile and PlainHTTP are helm's --repo, --version, --ca-file and --plain-http.
	Repository, Version, CAFile string
	PlainHTTP                   bool
	// DefaultVersion is fetched where helm would fetch the latest.
	DefaultVersion string
	// SuggestedRepository is the URL to suggest for a repository that the user has not added.
	SuggestedRepository string
}

const anyChart = "pass a chart that can be read with --chart PATH|REPO/NAME|URL|oci://REF"

// repoAndName matches a reference such as "cilium/cilium".
var repoAndName = regexp.MustCompile(`\A(\w[\w.-]*)/[\w-]+\z`)

// validate refuses what is wrong with the source, as far as that shows without the network.
func (s Source) validate(settings *cli.EnvSettings) error {
	if _, err := s.authorities(); err != nil {
		return fault.Usage("cannot use --chart-ca-file: %w; pass a file of PEM certificates, in ASCII", err)
	}
	// The errors of url.Parse are left out, because they can quote part of a password.
	if s.Repository != "" {
		if address, err := url.Parse(s.Repository); err != nil || address.Host == "" || address.Scheme == registry.OCIScheme {
			return fault.Usage("--chart-repo is not the URL of a Helm repository; pass one such as %s, "+
				"or name a chart in a registry with --chart oci://REF", s.SuggestedRepository)
		}
		if strings.Contains(s.Reference, "/") {
			return fault.Usage("with --chart-repo, --chart is only the chart's name; leave one of them out")
		}
		return nil
	}
	if strings.Contains(s.Reference, "://") {
		if _, err := url.Parse(s.Reference); err != nil {
			return fault.Usage("cannot load chart: its URL is malformed; percent-encode special characters in --chart")
		}
		return nil
	}
	return s.validateLocal(settings)
}

// validateLocal refuses a reference that is neither a path nor a chart of one of the user's repositories.
func (s Source) validateLocal(settings *cli.EnvSettings) error {
	_, statErr := os.Stat(s.Reference)
	if statErr == nil {
		return nil
	}
	match := repoAndName.FindStringSubmatch(s.Reference)
	if match == nil {
		return s.failure(errors.Unwrap(statErr), anyChart)
	}
	repositories, err := repo.LoadFile(settings.RepositoryConfig)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s.failure(err, "fix "+settings.RepositoryConfig)
	}
	if name := match[1]; !repositories.Has(name) {
		return s.failure(fmt.Errorf("there is no such path, and helm has no repository named %s", name),
			fmt.Sprintf("run \"helm repo add %s %s\", or pass --chart-repo URL in place of --chart", name, s.SuggestedRepository))
	}
	return nil
}

// version returns what to ask Helm for. Helm ignores it for a path or the URL of an archive, but not beside a tag or a digest.
func (s Source) version() string {
	if registry.IsOCI(s.Reference) && strings.ContainsAny(path.Base(s.Reference), ":@") {
		return s.Version
	}
	return cmp.Or(s.Version, s.DefaultVersion)
}

// fetch returns the chart as an archive.
func (s Source) fetch(settings *cli.EnvSettings) ([]byte, error) {
	client, err := s.registryClient(settings)
	if err != nil {
		return nil, err
	}
	install := action.NewInstall(action.NewConfiguration())
	install.RepoURL, install.Version, install.CaFile, install.PlainHTTP = s.Repository, s.version(), s.CAFile, s.PlainHTTP
	install.SetRegistryClient(client)
	file, err := install.LocateChart(s.Reference, settings)
	if err != nil {
		return nil, err
	}
	loaded, err := loader.Load(file)
	if err != nil {
		return nil, err
	}
	directory, err := os.MkdirTemp("", "cni-migrate-chart")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(directory) }()
	if file, err = chartutil.Save(loaded, directory); err != nil {
		return nil, err
	}
	return os.ReadFile(file)
}

// registryClient returns a client that has helm's logins, and Docker's.
func (s Source) registryClient(settings *cli.EnvSettings) (*registry.Client, error) {
	options := []registry.ClientOption{registry.ClientOptWriter(io.Discard), registry.ClientOptEnableCache(true),
		registry.ClientOptCredentialsFile(settings.RegistryConfig)}
	if s.PlainHTTP {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	roots, err := s.authorities()
	if err != nil {
		return nil, err
	}
	if roots != nil {
		transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}}
		options = append(options, registry.ClientOptHTTPClient(&http.Client{Transport: transport}))
	}
	return registry.NewClient(options...)
}

// authorities returns the certificates of CAFile, or nil for the system's.
func (s Source) authorities() (*x509.CertPool, error) {
	if s.CAFile == "" {
		return nil, nil
	}
	return cert.NewPool(s.CAFile)
}

// failure returns the error for a chart that cannot be loaded, without any credential.
func (s Source) failure(cause error, remedy string) error {
	message := fmt.Sprintf("cannot load chart %s: %s", s.Reference, cause)
	return fault.Usage("%s; %s", redact(message, s.Reference, s.Repository), remedy)
}

// remedy says what to do about an error of fetch. Helm gives most causes only as text.
func (s Source) remedy(err error) string {
	says := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(err.Error()) }
	inRegistry := registry.IsOCI(s.Reference)
	isURL := !inRegistry && strings.Contains(s.Reference, "://")
	denied := says(`\b40[13](:| Unauthorized| Forbidden)|credential not found`)
	switch {
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return "pass the certificate of the server's CA with --chart-ca-file FILE"
	case inRegistry && errors.Is(err, http.ErrSchemeMismatch):
		return "pass --chart-plain-http if the registry has no TLS"
	case inRegistry && denied:
		return "check the reference, and log in with \"helm registry login\" or \"docker login\""
	case denied:
		return "store the login with \"helm repo add NAME URL --username USER\", and pass --chart NAME/CHART"
	case says(`helm repo update`):
		return "run \"helm repo update\", or pass a version that the repository has with --chart-version"
	case !isURL && says(`not found`):
		return "check the chart's name, or pass a version that is there with --chart-version"
	case isURL && !strings.Contains(s.Reference, ".tgz"):
		return "pass the URL of a .tgz with --chart, or that of a repository with --chart-repo"
	case s.Repository != "":
		return "check --chart-repo"
	}
	return anyChart
}
