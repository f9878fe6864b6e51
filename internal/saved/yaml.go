package saved

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"

	"go.yaml.in/yaml/v3"
)

var (
	marker    = regexp.MustCompile(`\A(---|\.\.\.)(\s|\z)`)
	itemsKey  = regexp.MustCompile(`\Aitems:\s*(#.*\s*)?\z`)
	itemStart = regexp.MustCompile(`\A *-\s`)
	yamlError = regexp.MustCompile(`\A(?:yaml: )?(?:line (\d+): )?((?s).*)`)
)

// piece is YAML that is parsed in one go: a document, or some items of a long list.
type piece struct {
	text      []byte
	firstLine int
	// inItems is true below a top-level "items:", and dash is what starts each item there.
	inItems bool
	dash    []byte
}

// startsItem follows the text line by line, and reports whether this one begins an item of the list.
func (p *piece) startsItem(line []byte) bool {
	switch {
	case p.inItems && p.dash == nil && itemStart.Match(line):
		p.dash = bytes.Clone(line[:bytes.IndexByte(line, '-')+1])
	case p.inItems && p.dash != nil && bytes.HasPrefix(line, p.dash):
		return true
	case !bytes.ContainsAny(line[:1], " \t\r\n#"):
		p.inItems, p.dash = itemsKey.Match(line), nil
	}
	return false
}

// readYAML cuts the text into pieces itself, since the parser holds a whole document in memory, many times over.
func (r *reader) readYAML(text *bufio.Reader) error {
	p := piece{firstLine: 1}
	for number, whole := 0, true; ; {
		line, readErr := text.ReadSlice('\n')
		if readErr != nil && !errors.Is(readErr, io.EOF) && !errors.Is(readErr, bufio.ErrBufferFull) {
			return r.at(number+1).Errorf("%w", readErr)
		}
		var err error
		if whole && len(line) > 0 {
			switch number++; {
			case (line[0] == '-' || line[0] == '.') && marker.Match(line):
				err = r.parse(p, true)
				p, line = piece{firstLine: number}, line[3:]
			case bytes.HasPrefix(line, []byte("%YAML")):
				line = []byte("\n")
			case p.startsItem(line) && len(p.text) > batchSize:
				err = r.parse(p, false)
				p.text, p.firstLine = []byte("items:\n"), number-1
			}
		}
		p.text, whole = append(p.text, line...), readErr == nil
		switch {
		case err != nil:
			return err
		case bytes.IndexByte(line, 0) >= 0:
			return r.at(number).Errorf("this is binary data, and not YAML or JSON")
		case len(p.text) > maxPiece:
			return r.at(p.firstLine).Errorf("this document is larger than %d MiB, and is not a list as kubectl writes one", maxPiece>>20)
		case errors.Is(readErr, io.EOF):
			return r.parse(p, true)
		}
	}
}

func (r *reader) parse(p piece, last bool) error {
	documents, err := parseAll(p.text)
	// YAML reads most JSON, but neither values in a row nor every escape. Where both fail, JSON's error says more.
	if err != nil && startsAsJSON.Match(p.text) {
		return r.readJSON(bytes.NewReader(p.text), p.firstLine)
	} else if err != nil {
		line, problem := locate(p.text, err)
		return r.at(p.firstLine+line).Errorf("this is not valid YAML: %s", problem)
	}
	values := converter{at: func(node *yaml.Node) Position { return r.at(p.firstLine + node.Line - 1) }, room: aliasRoom(len(p.text))}
	for _, document := range documents {
		if err := r.document(&values, document); err != nil {
			return err
		}
		if last {
			if err := r.endDocument(); err != nil {
				return err
			}
		}
	}
	return nil
}

// locate returns the line, from 0, with which the text first has the error. The parser names no line, or
// that of the mapping which the fault is in.
func locate(text []byte, cause error) (line int, problem string) {
	parts := yamlError.FindStringSubmatch(cause.Error())
	named, _ := strconv.Atoi(parts[1])
	lines := bytes.SplitAfter(text, []byte("\n"))
	first := min(max(named-1, 0), len(lines)-1)
	return first + sort.Search(len(lines)-1-first, func(n int) bool {
		_, err := parseAll(bytes.Join(lines[:first+n+1], nil))
		return err != nil && err.Error() == cause.Error()
	}), parts[2]
}

func parseAll(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document.Content...)
	}
}

func (r *reader) document(values *converter, node *yaml.Node) error {
	value, err := values.convert(node)
	if err != nil {
		return err
	}
	items, isList := value.([]any)
	sequence := node
	if fields, isObject := value.(map[string]any); isObject {
		items, isList = fields["items"].([]any)
		r.list.header(fields)
		for i := 0; i < len(node.Content); i += 2 {
			if node.Content[i].Value == "items" {
				sequence = node.Content[i+1]
			}
		}
	}
	if !isList {
		return r.object(value, values.at(node).Line)
	}
	for i, item := range items {
		place := sequence
		if sequence.Kind == yaml.SequenceNode {
			place = sequence.Content[i]
		}
		if err := r.item(&r.list, item, values.at(place).Line); err != nil {
			return err
		}
	}
	return nil
}
