package main

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/cni-migrate/internal/fault"
)

// version is set by the linker in a release. Otherwise Go's own stamp serves.
var version string

func runVersion(_ context.Context, s session) error {
	about := struct {
		Version  string `json:"version"`
		Go       string `json:"go"`
		Platform string `json:"platform"`
	}{version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if build, known := debug.ReadBuildInfo(); known {
		about.Version = cmp.Or(about.Version, build.Main.Version)
	}
	s.print(about, func() { writeLines(s.out, fmt.Sprintf("migrate %s (%s, %s)", about.Version, about.Go, about.Platform)) })
	return nil
}

//go:embed complete.sh
var completeScript string

func completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print the script that completes commands and flags in a shell", ArgsUsage: "bash|zsh|fish", HideHelpCommand: true,
		Description: examples("", "source <(migrate completion bash)", "source <(migrate completion zsh)", "migrate completion fish | source"),
		Action: func(c *cli.Context) (err error) {
			script := completeScript
			switch strings.Join(c.Args().Slice(), " ") {
			case "bash":
			case "zsh":
				script = "autoload -U +X compinit bashcompinit\n(( $+functions[compdef] )) || compinit\nbashcompinit\n" + script
			case "fish":
				script, err = c.App.ToFishCompletion()
				script = strings.ReplaceAll(script, "`", "") // which mark a flag's placeholder for the help
			default:
				err = fault.Usage("completion takes one of bash, zsh and fish, as in \"migrate completion bash\"")
			}
			if err == nil {
				_, err = fmt.Fprint(c.App.Writer, script)
			}
			return err
		},
	}
}

func examples(description string, lines ...string) string {
	return strings.TrimSpace(description + "\n\nExamples:\n   " + strings.Join(lines, "\n   "))
}

// asPlugin reports whether kubectl has started this program, which it finds by that name.
func asPlugin(program string) bool { return filepath.Base(program) == "kubectl-migrate" }

var commandLine = regexp.MustCompile(`(?m)(^ *|["(])migrate( [a-z-])`)

// typed spells the commands in a text as this user types them.
func (t terminal) typed(text string) string {
	if !t.plugin {
		return text
	}
	return commandLine.ReplaceAllString(text, "${1}kubectl migrate${2}")
}
