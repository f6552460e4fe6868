// Package disk makes changes to files outlast a loss of power.
package disk

import (
	"errors"
	"os"
	"runtime"
)

// SyncDir makes the names in a directory as durable as the contents of its files.
func SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // directories cannot be synced there
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
