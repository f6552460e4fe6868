//go:build !linux

package txlog

import "os"

func syncData(file *os.File) error { return file.Sync() }
