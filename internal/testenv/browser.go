package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Chromium returns the path of that browser. Under CI it installs one if there is none.
func Chromium(t testing.TB) string {
	t.Helper()
	script := filepath.Join(moduleRoot(t), "scripts", "browser.sh")
	if os.Getenv("CI") == "" && exec.Command(script, "find").Run() != nil {
		t.Skip("there is no Chromium: run `make browser`")
	}
	var progress strings.Builder
	install := exec.Command(script, "install")
	install.Stderr = &progress
	path, err := install.Output()
	require.NoError(t, err, progress.String())
	return strings.TrimSpace(string(path))
}
