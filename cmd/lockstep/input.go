package main

import (
	"context"
	"fmt"
	"io"
	"os"
)

// open opens a file, or standard input for "-", and returns its name for messages.
func (a *app) open(ctx context.Context, path string) (source io.ReadCloser, name string, err error) {
	if path == "-" {
		return interruptible(ctx, io.NopCloser(a.stdin)), "stdin", nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, "", fmt.Errorf("%s is a directory: name a file, or - for standard input", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, "", err
	}
	return interruptible(ctx, file), path, nil
}

// interruptible lets Ctrl-C end a read from a terminal or a pipe, which would
// otherwise wait for the end of its input.
func interruptible(ctx context.Context, source io.ReadCloser) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		defer context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })()
		_, err := io.Copy(writer, source)
		writer.CloseWithError(err)
		_ = source.Close() // it was only read
	}()
	return reader
}
