// Package runbooks holds what an operator reads before a migration. Its steps come from the engine's table.
package runbooks

import (
	"embed"
	"io"
	"text/template"

	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/manual"
)

//go:embed *.md.tmpl
var texts embed.FS

// Write prints the runbook of a path as Markdown.
func Write(w io.Writer, procedure manual.Procedure) error {
	all, err := template.ParseFS(texts, "*.md.tmpl")
	if err != nil {
		return err
	}
	runbook := all.Lookup(procedure.From + "-to-" + procedure.To + ".md.tmpl")
	if runbook == nil {
		return fault.Usage("there is no runbook from %s to %s; \"migrate plan\" lists the steps", procedure.From, procedure.To)
	}
	return runbook.Execute(w, procedure)
}
