package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var errTooDeep = errors.New("too deep")

// parseJSON reads a stream of JSON values. The YAML parser cannot: it refuses
// surrogate pairs, some tabs, and the values back to back that jq prints.
func parseJSON(text string) ([]*yaml.Node, *Problem) {
	p := jsonParser{Decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1}
	p.UseNumber()
	var roots []*yaml.Node
	for strings.TrimSpace(text[p.InputOffset():]) != "" {
		root, err := p.value(0)
		switch {
		case errors.Is(err, errTooDeep):
			return nil, new(tooDeep(p.line))
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return nil, &Problem{Line: p.line, Message: "not valid JSON: it ends too soon", Fix: "check that the file is complete"}
		case err != nil:
			return nil, &Problem{Line: p.line, Message: "not valid JSON: " + err.Error(), Fix: "check the commas, quotes and brackets"}
		}
		roots = append(roots, root)
	}
	return roots, nil
}

type jsonParser struct {
	*json.Decoder
	text    string
	counted int64 // the offset up to which line is known
	line    int
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.Token()
	p.line += strings.Count(p.text[p.counted:p.InputOffset()], "\n")
	p.counted = p.InputOffset()
	return token, err
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line, Value: "null"}
	switch token := token.(type) {
	case string:
		return textNode(token, p.line), nil
	case json.Number:
		n.Value = token.String()
	case bool:
		n.Value = strconv.FormatBool(token)
	case json.Delim:
		n.Kind, n.Value = yaml.SequenceNode, ""
		if token == '{' {
			n.Kind = yaml.MappingNode
		}
		for p.More() {
			item, err := p.value(depth + 1)
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, item)
		}
		_, err = p.token()
	}
	return n, err
}

// appendJSON writes an expanded tree as the JSON that kubectl would send.
func appendJSON(b *bytes.Buffer, n *yaml.Node) {
	quote := func(s string) {
		quoted, _ := json.Marshal(s) // A string always encodes.
		b.Write(quoted)
	}
	switch t, literal := typeOf(n); t {
	case typeObject:
		b.WriteByte('{')
		for key, value := range entries(n) {
			if key != n.Content[0] {
				b.WriteByte(',')
			}
			quote(key.Value)
			b.WriteByte(':')
			appendJSON(b, value)
		}
		b.WriteByte('}')
	case typeArray:
		b.WriteByte('[')
		for i, item := range n.Content {
			if i > 0 {
				b.WriteByte(',')
			}
			appendJSON(b, item)
		}
		b.WriteByte(']')
	case typeString:
		quote(literal)
	default:
		b.WriteString(literal)
	}
}

func toJSON(n *yaml.Node) []byte {
	var b bytes.Buffer
	appendJSON(&b, n)
	return b.Bytes()
}
