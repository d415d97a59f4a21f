package manifest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Concatenated files leave a byte-order mark at the start of a later line.
var lineEnds = strings.NewReplacer("\r\n\uFEFF", "\n", "\n\uFEFF", "\n", "\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// decodeText returns the file as UTF-8 with LF line ends and no byte-order mark.
func decodeText(data []byte) (string, *Problem) {
	const saveAsUTF8 = "save the file as UTF-8"
	var text string
	switch order := utf16Order(data); {
	case bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")), bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")):
		return "", &Problem{Message: "the file is in UTF-32", Fix: saveAsUTF8}
	case order == nil:
		text = string(data)
	case len(data)%2 != 0:
		return "", &Problem{Message: "the file starts as UTF-16 but has an odd number of bytes, so it was cut short or appended to in another encoding", Fix: saveAsUTF8}
	default:
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		text = string(utf16.Decode(units))
	}
	// DOS tools end a file with Ctrl-Z.
	text = lineEnds.Replace(strings.TrimSuffix(strings.TrimLeft(text, "\uFEFF"), "\x1a"))

	for i, r := range text {
		var p Problem
		switch {
		case r == 0:
			p = Problem{Message: "the file is not text, or mixes UTF-16 with another encoding", Fix: "give YAML or JSON, saved as UTF-8"}
		case r == utf8.RuneError && text[i] != "\uFFFD"[0]:
			p = Problem{Message: fmt.Sprintf("byte 0x%02x is not UTF-8, so the file is in another encoding or is not text", text[i]), Fix: saveAsUTF8}
		case r < ' ' && unicode.IsControl(r) && r != '\n' && r != '\t':
			p = Problem{Message: fmt.Sprintf("the line has the control character %U", r), Fix: "remove it; colour codes come from saving a terminal's output"}
		default:
			continue
		}
		p.Line = 1 + strings.Count(text[:i], "\n")
		return "", &p
	}
	return text, nil
}

// utf16Order recognises UTF-16 by its byte-order mark or, without one, by the
// zero half of the ASCII characters with which every manifest starts.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}
