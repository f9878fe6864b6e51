package saved

import (
	"math"

	"go.yaml.in/yaml/v3"
)

// maxDepth also ends an alias that contains itself.
const maxDepth = 200

// aliasRoom is how much a text of that many bytes may hold once its aliases are written out.
func aliasRoom(size int) int { return 1<<20 + 10*size }

// oldBooleans are those of YAML 1.1, which kubectl and calicoctl still read as such.
var oldBooleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

// converter turns YAML into the values of JSON, as kubectl would send them.
type converter struct {
	at          func(*yaml.Node) Position
	room, depth int
}

func (c *converter) convert(node *yaml.Node) (any, error) {
	c.depth++
	defer func() { c.depth-- }()
	if c.room -= 1 + len(node.Value); c.room < 0 || c.depth > maxDepth {
		return nil, c.at(node).Errorf("its aliases or its nesting make this document far larger than its text")
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.convert(node.Alias)
	case yaml.MappingNode:
		return c.mapping(node)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err error
			if items[i], err = c.convert(item); err != nil {
				return nil, err
			}
		}
		return items, nil
	default:
		return c.scalar(node)
	}
}

func (c *converter) scalar(node *yaml.Node) (any, error) {
	if value, old := oldBooleans[node.Value]; old && node.Style == 0 {
		return value, nil
	}
	if tag := node.ShortTag(); tag == "!!str" || tag == "!!timestamp" {
		return node.Value, nil
	}
	var value any
	if err := node.Decode(&value); err != nil {
		return nil, c.at(node).Errorf("a value does not fit its tag %s", node.Tag)
	}
	switch number := value.(type) {
	case int:
		return int64(number), nil
	case uint64:
		return float64(number), nil
	case float64:
		if math.IsNaN(number) || math.IsInf(number, 0) {
			return nil, c.at(node).Errorf("%s is not a number that Kubernetes takes", node.Value)
		} else if number == math.Trunc(number) && math.Abs(number) < 1<<53 {
			return int64(number), nil
		}
	}
	return value, nil
}

func (c *converter) mapping(node *yaml.Node) (map[string]any, error) {
	fields := make(map[string]any, len(node.Content)/2)
	var merged []any
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		c.room -= len(key.Value)
		value, err := c.convert(node.Content[i+1])
		_, repeated := fields[key.Value]
		several, isList := value.([]any)
		switch {
		case err != nil:
			return nil, err
		case key.Kind != yaml.ScalarNode:
			return nil, c.at(key).Errorf("a key is not plain text, as in a template that was never rendered")
		case repeated && c.depth == 1:
			return nil, c.at(key).Errorf("the key %q is given twice, so a line \"---\" may be missing above it", key.Value)
		case repeated:
			return nil, c.at(key).Errorf("the key %q is given twice", key.Value)
		case key.ShortTag() != "!!merge":
			fields[key.Value] = value
		case isList:
			merged = append(merged, several...)
		default:
			merged = append(merged, value)
		}
	}
	for _, value := range merged {
		defaults, isMapping := value.(map[string]any)
		if !isMapping {
			return nil, c.at(node).Errorf("<< merges something that is not a mapping")
		}
		for key, value := range defaults {
			if _, given := fields[key]; !given {
				fields[key] = value
			}
		}
	}
	return fields, nil
}
