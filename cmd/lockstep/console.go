package main

import (
	"net/url"

	"github.com/lockstep-tx/lockstep/internal/node"
)

// consoleURL has the node's address among its peers, because the one that it listens on
// may be a wildcard, which no certificate names.
func consoleURL(config node.Config) string {
	console := url.URL{Scheme: "http", Path: "/"}
	if config.Guard.Identity != nil {
		console.Scheme = "https"
	}
	for _, peer := range config.Peers {
		if peer.ID == config.ID {
			console.Host = peer.Address
		}
	}
	return console.String()
}
