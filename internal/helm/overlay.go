package helm

import (
	"maps"
	"slices"
	"strings"
)

// replacedKey holds, among a release's own values, what an overlay has replaced. One write so changes both, and any machine can undo it.
const replacedKey = "cniMigrateReplaced"

// Overlay returns the values with those at the dotted paths on top, in place of any earlier overlay. With none, it returns the user's own.
func (v Values) Overlay(paths Values) Values {
	result := v.Clone()
	earlier, _ := result[replacedKey].([]any)
	delete(result, replacedKey)
	for _, entry := range earlier {
		replaced, _ := entry.(map[string]any)
		if path, _ := replaced["path"].(string); replaced["value"] == nil {
			result.unset(path)
		} else {
			result.Set(path, replaced["value"])
		}
	}
	var replaced []any
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		entry := map[string]any{"path": path}
		if value, set := result.Get(path); set {
			entry["value"] = value
		}
		replaced = append(replaced, entry)
		result.Set(path, paths[path])
	}
	if replaced != nil {
		result[replacedKey] = replaced
	}
	return result
}

// Overlaid reports whether the values are other than the user's own.
func (v Values) Overlaid() bool { return v[replacedKey] != nil }

// unset also drops the tables that it leaves empty.
func (v Values) unset(path string) {
	key, rest, nested := strings.Cut(path, ".")
	table, _ := v[key].(map[string]any)
	if nested && table != nil {
		Values(table).unset(rest)
	}
	if !nested || table != nil && len(table) == 0 {
		delete(v, key)
	}
}
