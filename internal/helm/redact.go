package helm

import (
	"net/url"
	"regexp"
	"strings"
)

var (
	userInfo = regexp.MustCompile(`://[^/\s"]*@`)
	query    = regexp.MustCompile(`(://[^\s"?]*)\?[^\s"]*[^\s":]`)
	// The registry client quotes a stored login that it cannot split into a name and a password.
	malformedLogin = regexp.MustCompile(`(?s)auth '.*' does not conform`)
)

// redact takes out of a message whatever may be a credential in the addresses that it quotes: the given ones, and
// those that Helm found in its own files or in a repository's index.
func redact(message string, addresses ...string) string {
	for _, text := range addresses {
		address, err := url.Parse(text)
		if err != nil {
			if strings.Contains(text, "://") {
				message = strings.ReplaceAll(message, text, "(a malformed address)")
			}
			continue
		}
		if address.User != nil {
			authority := strings.TrimPrefix(text, address.Scheme+"://")
			authority, _, _ = strings.Cut(authority, "/")
			for _, form := range []string{authority[:strings.LastIndex(authority, "@")+1], address.User.String() + "@",
				address.User.Username() + ":***@"} {
				message = strings.ReplaceAll(message, form, "")
			}
		}
		if address.Scheme != "" && address.RawQuery != "" {
			message = strings.ReplaceAll(message, "?"+address.RawQuery, "")
		}
	}
	message = userInfo.ReplaceAllString(message, "://")
	message = query.ReplaceAllString(message, "$1")
	return malformedLogin.ReplaceAllString(message, "auth does not conform")
}
