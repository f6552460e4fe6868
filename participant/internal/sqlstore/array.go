package sqlstore

import (
	"bytes"
	"errors"

	"github.com/lockstep-tx/lockstep/schema/value"
)

// appendArray spells a list as PostgreSQL spells an array.
func (x *Syntax) appendArray(dst []byte, c *Column, v value.Value) []byte {
	elems, _ := value.Split(c.Type, v)
	var buffer []byte
	dst = append(dst, '{')
	for i, elem := range elems {
		dst = append(appendSeparator(dst, i, ","), '"')
		for _, b := range x.text(&buffer, c.Elem, elem) {
			if b == '"' || b == '\\' {
				dst = append(dst, '\\')
			}
			dst = append(dst, b)
		}
		dst = append(dst, '"')
	}
	return append(dst, '}')
}

func (x *Syntax) parseArray(c *Column, text []byte) (value.Value, error) {
	rest, plain := bytes.CutPrefix(text, []byte("{"))
	if !plain || bytes.HasPrefix(rest, []byte("{")) {
		return nil, errors.New("a list has one dimension, and counts from 1")
	}
	var elems []value.Value
	for len(rest) > len("}") {
		if bytes.HasPrefix(rest, []byte("NULL,")) || string(rest) == "NULL}" {
			return nil, errors.New("a list holds no null")
		}
		var elem []byte
		elem, rest = cutElem(rest)
		v, err := x.parse(c.Elem, elem)
		if err != nil {
			return nil, err
		}
		elems = append(elems, v)
	}
	return value.Join(c.Type, elems), nil
}

// cutElem cuts one element, and the comma or brace after it.
func cutElem(text []byte) (elem, rest []byte) {
	elem = []byte{}
	for i, quoted := 0, false; i < len(text); i++ {
		switch b := text[i]; {
		case b == '"':
			quoted = !quoted
		case b == '\\' && i+1 < len(text):
			i++
			elem = append(elem, text[i])
		case !quoted && (b == ',' || b == '}'):
			return elem, text[i+1:]
		default:
			elem = append(elem, b)
		}
	}
	return elem, nil
}
