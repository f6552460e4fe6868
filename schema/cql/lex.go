package cql

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind int

const (
	endOfFile  tokenKind = iota
	word                 // letters, digits and underscores: a keyword, a name or part of a number
	quotedName           // "…"
	quotedText           // '…' or $$…$$
	symbol               // any other character
)

type position struct{ line, column int }

type token struct {
	position
	kind tokenKind
	text string // as written, with any quotes
	// spaced says that white space or a comment came before. Numbers and UUIDs
	// are several tokens, which must stay together when a statement is rebuilt.
	spaced bool
	// qualified says that a rebuilt statement puts the keyspace before this name.
	qualified bool
}

// is reports whether the token is the given keyword or symbol.
func (t token) is(text string) bool {
	return (t.kind == word || t.kind == symbol) && strings.EqualFold(t.text, text)
}

// value returns the name or text that the token stands for.
func (t token) value() string {
	switch {
	case t.kind == quotedText && t.text[0] == '$':
		return t.text[2 : len(t.text)-2]
	case t.kind == quotedText, t.kind == quotedName:
		quote := t.text[:1]
		return strings.ReplaceAll(t.text[1:len(t.text)-1], quote+quote, quote)
	default:
		return strings.ToLower(t.text)
	}
}

func (t token) String() string {
	const longest = 40
	switch {
	case t.kind == endOfFile:
		return "the end of the file"
	case t.kind == quotedText:
		return "a string"
	case utf8.RuneCountInString(t.text) > longest:
		return fmt.Sprintf("%.*q…", longest, t.text)
	default:
		return fmt.Sprintf("%q", t.text)
	}
}

// fail abandons the parse. The exported functions recover with catch, which
// spares each rule of the grammar a check after every token.
func (at position) fail(format string, args ...any) {
	panic(&Error{Line: at.line, Column: at.column, Message: fmt.Sprintf(format, args...)})
}

func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case *Error:
		*err = cause
	default:
		panic(cause)
	}
}

// lexer cuts text into tokens. A copy of it can look ahead.
type lexer struct {
	position
	rest    string
	afterCR bool
}

func (l *lexer) scan() token {
	spaced := l.skipSpace()
	tok := token{position: l.position, spaced: spaced}
	var size int
	switch {
	case l.rest == "":
		return tok
	case isWordByte(l.rest[0]):
		for size < len(l.rest) && isWordByte(l.rest[size]) {
			size++
		}
		tok.kind = word
	case l.rest[0] == '"':
		tok.kind, size = quotedName, l.quoted("name")
	case l.rest[0] == '\'':
		tok.kind, size = quotedText, l.quoted("string")
	case strings.HasPrefix(l.rest, "$$"):
		tok.kind, size = quotedText, l.enclosed("$$", "string")
	default:
		_, size = utf8.DecodeRuneInString(l.rest)
		tok.kind = symbol
	}
	tok.text = l.take(size)
	if !utf8.ValidString(tok.text) || tok.text == "\x00" {
		tok.fail("this is not UTF-8 text: save the file as UTF-8")
	}
	return tok
}

// skipSpace passes white space and comments, and reports whether there were any.
func (l *lexer) skipSpace() bool {
	// Files that were joined together have a byte order mark in the middle.
	const byteOrderMark = '\uFEFF'
	for before := len(l.rest); ; {
		switch r, size := utf8.DecodeRuneInString(l.rest); {
		case r == byteOrderMark:
			l.rest = l.rest[size:]
		case unicode.IsSpace(r):
			l.take(size)
		case strings.HasPrefix(l.rest, "--"), strings.HasPrefix(l.rest, "//"):
			end := strings.IndexAny(l.rest, "\r\n")
			if end < 0 {
				end = len(l.rest)
			}
			l.take(end)
		case strings.HasPrefix(l.rest, "/*"):
			l.take(l.enclosed("*/", "comment"))
		default:
			return len(l.rest) < before
		}
	}
}

// quoted measures text in quotes, in which a doubled quote stands for itself.
func (l *lexer) quoted(what string) int {
	quote := l.rest[0]
	for size := 1; ; size++ {
		end := strings.IndexByte(l.rest[size:], quote)
		if end < 0 {
			l.fail("this %s has no closing %c", what, quote)
		}
		size += end + 1
		if size == len(l.rest) || l.rest[size] != quote {
			return size
		}
	}
}

// enclosed measures text that opens with two characters and runs up to closer.
func (l *lexer) enclosed(closer, what string) int {
	end := strings.Index(l.rest[2:], closer)
	if end < 0 {
		l.fail("this %s has no closing %s", what, closer)
	}
	return 2 + end + len(closer)
}

func (l *lexer) take(size int) string {
	text := l.rest[:size]
	l.rest = l.rest[size:]
	for _, r := range text {
		switch {
		case r == '\n' && l.afterCR:
		case r == '\n', r == '\r':
			l.position = position{line: l.line + 1, column: 1}
		default:
			l.column++
		}
		l.afterCR = r == '\r'
	}
	return text
}

func isWordByte(b byte) bool { return isLetter(b) || b == '_' || '0' <= b && b <= '9' }

func isLetter(b byte) bool { return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' }
