package felix

import (
	"regexp"
	"strings"
)

var token = regexp.MustCompile(`'[^']*'|"[^"]*"|==|!=|&&|\|\||[\w./-]+|\S`)

// evaluation reads a well-formed selector and works out its value as it goes.
type evaluation struct {
	tokens []string
	labels map[string]string
	// prefix goes before each key. all and global are the values of those functions.
	prefix      string
	all, global bool
}

// Selects reports whether a selector holds for an object with the labels.
func Selects(selector string, labels map[string]string) bool {
	return evaluation{labels: labels, all: true}.holds(selector)
}

func (e evaluation) holds(selector string) bool {
	e.tokens = token.FindAllString(selector, -1)
	return len(e.tokens) == 0 || e.either()
}

func (e *evaluation) next() string {
	first := e.tokens[0]
	e.tokens = e.tokens[1:]
	return first
}

func (e *evaluation) sees(text string) bool {
	seen := len(e.tokens) > 0 && e.tokens[0] == text
	if seen {
		e.next()
	}
	return seen
}

func (e *evaluation) either() bool {
	value := e.both()
	for e.sees("||") {
		value = e.both() || value
	}
	return value
}

func (e *evaluation) both() bool {
	value := e.single()
	for e.sees("&&") {
		value = e.single() && value
	}
	return value
}

func (e *evaluation) text() string {
	quoted := e.next()
	return quoted[1 : len(quoted)-1]
}

func (e *evaluation) single() bool {
	word := e.next()
	switch {
	case word == "!":
		return !e.single()
	case word == "(":
		defer e.next()
		return e.either()
	case e.sees("("):
		defer e.next()
		if word == "has" {
			_, present := e.labels[e.prefix+e.next()]
			return present
		}
		return word == "all" && e.all || word == "global" && e.global
	}
	value, present := e.labels[e.prefix+word]
	negated := e.sees("not")
	switch operator := e.next(); operator {
	case "==", "!=":
		return (e.text() == value && present) == (operator == "==")
	case "contains":
		return strings.Contains(value, e.text()) && present
	case "starts":
		e.next()
		return strings.HasPrefix(value, e.text()) && present
	case "ends":
		e.next()
		return strings.HasSuffix(value, e.text()) && present
	}
	listed := false
	for e.next(); !e.sees("}"); e.sees(",") {
		listed = e.text() == value && present || listed
	}
	return listed != negated
}
