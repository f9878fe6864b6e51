package selector

import (
	"reflect"
	"strings"
	"testing"
)

var samples = map[string]bool{
	"":                                       true,
	"all() && ! ! global( )":                 true,
	`app=="web"&&has( tier )`:                true,
	"app != 'web' || none != 'x'":            true,
	"app == 'db' && has(app) || has(tier)":   true,
	"app == 'db' && (has(app) || has(tier))": false,
	"app in {'a', \"web\",}":                 true,
	"app notin {'web'}":                      false,
	"none not in {}":                         true,
	"app in {}":                              false,
	"tier == ''":                             true,
	"none == ''":                             false,
	"app starts with 'w' && app endswith 'b' && app contains 'e'": true,
	"none contains ''":                  false,
	"in in {'x'} && has == \"it's\"":    true,
	"\n app == 'web'\n\t&& !has(a.b/c)": true,
}

var pod = map[string]string{"app": "web", "tier": "", "in": "x", "has": "it's"}

func TestSelectors(t *testing.T) {
	for text, want := range samples {
		if e, err := Parse(text); err != nil || e.Matches(pod) != want {
			t.Errorf("%q: got %t (%v), want %t", text, e.Matches(pod), err, want)
		}
	}
}

func TestMalformedSelectorsAreRefused(t *testing.T) {
	for _, text := range []string{"app", "app = 'web'", "app == web", "app == 'web", "app in 'web'", "app in {'a' 'b'}", "(all()", "all())", "all() &&",
		"has()", "app == 'a' & b == 'c'", "app inside {'a'}", "app == ‘web’", strings.Repeat("(", 1e5), strings.Repeat("!", 1e5) + "all()"} {
		if e, err := Parse(text); err == nil {
			t.Errorf("%.40q was read as %+v", text, e)
		}
	}
}

func write(e Expr) string {
	var parts []string
	for _, operand := range e.Operands {
		parts = append(parts, write(operand))
	}
	for _, value := range e.Values {
		if strings.Contains(value, "'") {
			parts = append(parts, `"`+value+`"`)
		} else {
			parts = append(parts, "'"+value+"'")
		}
	}
	return map[Op]string{
		All: "all()", Global: "global()", Has: "has(" + e.Key + ")", Not: "!" + strings.Join(parts, ""),
		And: "(" + strings.Join(parts, " && ") + ")", Or: "(" + strings.Join(parts, " || ") + ")", In: e.Key + " in {" + strings.Join(parts, ", ") + "}",
		Contains: e.Key + " contains " + strings.Join(parts, ""), StartsWith: e.Key + " starts with " + strings.Join(parts, ""), EndsWith: e.Key + " ends with " + strings.Join(parts, ""),
	}[e.Op]
}

// FuzzParse holds the parser to this: what it accepts, written out again, reads back as the same selector.
func FuzzParse(f *testing.F) {
	for text := range samples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e, err := Parse(text)
		if err != nil || strings.Count(text, "(")+strings.Count(text, "!") > maxDepth/4 {
			return
		}
		if again, err := Parse(write(e)); err != nil || !reflect.DeepEqual(e, again) || Negate(e).Matches(pod) == e.Matches(pod) {
			t.Errorf("%q is written as %q, which reads back as %+v (%v)", text, write(e), again, err)
		}
	})
}
