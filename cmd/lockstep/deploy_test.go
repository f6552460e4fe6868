package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A variable that no flag has is ignored, so a node would start without that setting.
func TestTheDeploymentExamplesUseTheSettingsOfServe(t *testing.T) {
	help := lockstep(t.Context(), "", "serve", "--help").stdout
	for path, pattern := range map[string]string{
		"examples/systemd/lockstep.service": `--[a-z-]+`, "examples/systemd/lockstep.env": `LOCKSTEP_\w+`, "examples/docker/Dockerfile": `LOCKSTEP_\w+`,
	} {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		names := regexp.MustCompile(pattern).FindAllString(string(text), -1)
		require.NotEmpty(t, names, path)
		for _, name := range names {
			if !strings.HasPrefix(name, "LOCKSTEP_SECRET_") {
				require.Regexp(t, name+`[] ]`, help, path)
			}
		}
	}
}
